package classify

import (
	"math"

	"github.com/tphakala/simd/f32"
	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/simd"
)

// Softmax is multinomial logistic regression on a data set. Its parameters are a row of weights for each class,
// and then a bias for each. Its loss is the cross-entropy plus Ridge/2 times the squared norm of all parameters,
// which makes it Ridge-strongly convex. It is safe for concurrent use.
type Softmax struct {
	Data  Dataset
	Ridge float64
}

// Size returns the number of parameters.
func (s Softmax) Size() int { return s.Data.Classes * (s.Data.Features + 1) }

// Gradient sets dst to the gradient of the mean loss over a batch, and returns that loss.
func (s Softmax) Gradient(dst, params []float32, batch []int) float64 {
	return s.WeightedGradient(dst, params, batch, nil)
}

// WeightedGradient is like Gradient, but example batch[k] counts weights[k] in place of 1/len(batch).
func (s Softmax) WeightedGradient(dst, params []float32, batch []int, weights []float64) float64 {
	f32.Scale(dst, params, float32(s.Ridge))
	biases := s.biases(dst)
	loss, weight := s.penalty(params), 1/float64(len(batch))
	p := make([]float64, s.Data.Classes)
	for k, i := range batch {
		if weights != nil {
			weight = weights[k]
		}
		loss += weight * s.predict(p, params, i)
		p[s.Data.Labels[i]]--
		for c, residual := range p {
			// Less than this is lost in float32 rounding, and subnormal products are very slow.
			const negligible = 1e-20
			if by := weight * residual; !(math.Abs(by) < negligible) {
				f32.AddScaled(s.row(dst, c), float32(by), s.Data.Example(i))
				biases[c] += float32(by)
			}
		}
	}
	return loss
}

// Loss returns the mean loss over a batch.
func (s Softmax) Loss(params []float32, batch []int) float64 {
	each := make([]float64, len(batch))
	s.CrossEntropies(each, params, batch)
	return floats.Sum(each)/float64(len(batch)) + s.penalty(params)
}

// CrossEntropies sets dst[k] to the loss of example batch[k], without the ridge.
func (s Softmax) CrossEntropies(dst []float64, params []float32, batch []int) {
	p := make([]float64, s.Data.Classes)
	for k, i := range batch {
		dst[k] = s.predict(p, params, i)
	}
}

// Accuracy returns the fraction of the data set that params classify rightly.
func (s Softmax) Accuracy(params []float32) float64 {
	scores := make([]float64, s.Data.Classes)
	right := 0
	for i, label := range s.Data.Labels {
		s.score(scores, params, i)
		if floats.MaxIdx(scores) == label {
			right++
		}
	}
	return float64(right) / float64(s.Data.Len())
}

// predict sets p to the class probabilities of example i, and returns its cross-entropy.
func (s Softmax) predict(p []float64, params []float32, i int) float64 {
	s.score(p, params, i)
	top := floats.Max(p)
	margin, sum := top-p[s.Data.Labels[i]], 0.0
	for c, score := range p {
		p[c] = math.Exp(score - top)
		sum += p[c]
	}
	floats.Scale(1/sum, p)
	return margin + math.Log(sum)
}

func (s Softmax) score(dst []float64, params []float32, i int) {
	x := s.Data.Example(i)
	for c, bias := range s.biases(params) {
		dot := float64(f32.DotProduct(s.row(params, c), x))
		if math.IsInf(dot, 0) || math.IsNaN(dot) { // an attack can drive the weights to the edge of float32
			dot = simd.Dot(s.row(params, c), x)
		}
		dst[c] = dot + float64(bias)
	}
}

func (s Softmax) penalty(params []float32) float64 { return s.Ridge / 2 * simd.Dot(params, params) }

func (s Softmax) row(params []float32, class int) []float32 {
	return params[class*s.Data.Features : (class+1)*s.Data.Features]
}

func (s Softmax) biases(params []float32) []float32 {
	return params[s.Data.Classes*s.Data.Features : s.Size()]
}
