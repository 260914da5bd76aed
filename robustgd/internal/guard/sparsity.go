package guard

import "math"

// A network whose units die shows no lasting rise of its loss or gradients. Instead, most values of its gradients become
// 0, but for weight decay. Their sparsity is the number of values for each one that is not.
const (
	negligible     = 0.01 // of a gradient's root mean square
	sparsitySample = 256  // values of each gradient. A smaller model is not taken for a network.

	// The first rise of the sparsity keeps a model from being the good one, and the second begins a trial.
	ailingRise, deadRise = 3, 10

	learntShare = 0.8 // of the first loss. Below it, zeros may only mean that most examples are fitted.
)

func (g *Guard) readSparsity(r Round) Level {
	if len(g.good) < sparsitySample {
		return Level{}
	}
	var sample [sparsitySample]int
	for i := range sample {
		_, place := math.Modf(float64(i) * math.Phi) // equal strides could keep to one column of a matrix
		sample[i] = int(place * float64(len(g.good)))
	}
	g.values = g.values[:0]
	for client, gradient := range r.Gradients {
		live, least := 1.0, negligible*r.Norms[client]/math.Sqrt(float64(len(g.good)))
		for _, i := range sample {
			if math.Abs(float64(gradient.Values[i])) > least {
				live++
			}
		}
		sparsity := sparsitySample / live
		if g.Blockwise { // few blocks are zero until most values are
			sparsity *= sparsity
		}
		g.values = append(g.values, sparsity)
	}
	return levelOf(g.values, g.Tolerate)
}

// sparsityRise returns how many times its first level the sparsity is, or 0 unless the loss shows that little was learnt.
func (g *Guard) sparsityRise(now Reading) float64 {
	s := &g.state
	if s.FirstSparsity == 0 || !g.hasLoss(now) || !(now.Loss.Low > learntShare*s.Loss.First) {
		return 0
	}
	return now.Sparsity.Low / s.FirstSparsity
}
