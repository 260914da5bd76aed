package optim

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// KLBall is the set of weights that sum to 1 and whose [Divergence] is at most Radius.
type KLBall struct {
	Radius float64
	target []float64 // the point being projected
}

// Divergence returns the Kullback-Leibler divergence of y from equal weights.
func Divergence(y []float64) float64 { return math.Log(float64(len(y))) - stat.Entropy(y) }

// Project replaces y with the nearest point of the ball.
func (b *KLBall) Project(y []float64) {
	if b.Radius == 0 {
		equalise(y)
		return
	}
	floats.AddConst(-floats.Max(y), y)
	b.target = append(b.target[:0], y...)
	projectOnSimplex(y, b.target)
	if Divergence(y) <= b.Radius {
		return
	}
	b.shrink(y)
}

// shrink finds the multiplier at which the target, penalised for its divergence, lands just inside the ball.
// It takes Newton steps on the logarithms of both, which are close to a straight line, and bisects when one goes astray.
func (b *KLBall) shrink(y []float64) {
	tolerance := min(b.Radius, 1e-13*(1+math.Log(float64(len(y)))))
	// The multiplier that is needed grows with the spread of the target, which a client's loss can make huge.
	low, high := -30.0, 40+math.Log1p(-floats.Min(b.target))
	at := math.Log(stat.PopStdDev(b.target, nil) / math.Sqrt(2*b.Radius)) // right for a small ball
	for try := range newtonLimit {
		if !(low < at && at < high) || try >= trustedSteps {
			at = (low + high) / 2
		}
		penalise(y, b.target, math.Exp(at))
		divergence := Divergence(y)
		switch {
		case divergence > b.Radius:
			low = at
		case divergence >= b.Radius-tolerance:
			return
		default:
			high = at
		}
		at += math.Log(divergence/(b.Radius-tolerance/2)) * divergence / flattening(y, math.Exp(at))
	}
	penalise(y, b.target, math.Exp(high))
}

// flattening returns how fast the divergence of y, a result of penalise, falls with the logarithm of λ.
func flattening(y []float64, lambda float64) float64 {
	var total, sum, squares float64
	for _, share := range y {
		if share > 0 {
			weight, log := share/(share+lambda), math.Log(share*float64(len(y)))
			total, sum, squares = total+weight, sum+weight*log, squares+weight*log*log
		}
	}
	return lambda * (squares - sum*sum/total)
}

// WorstCase sets y to the weights in the ball that give the largest weighted loss, and returns that loss.
func (b *KLBall) WorstCase(y, losses []float64) float64 {
	top := floats.Max(losses)
	spread := top - floats.Min(losses)
	tilt := func(logRate float64) bool {
		for i, loss := range losses {
			y[i] = math.Exp(math.Exp(logRate) * (loss - top) / spread)
		}
		floats.Scale(1/floats.Sum(y), y)
		return Divergence(y) <= b.Radius
	}
	if spread == 0 || b.Radius == 0 {
		equalise(y)
	} else {
		logRate, _ := Bisect(-50, 50, tilt)
		tilt(logRate)
	}
	return floats.Dot(y, losses)
}

func equalise(y []float64) {
	for i := range y {
		y[i] = 1 / float64(len(y))
	}
}

func projectOnSimplex(dst, v []float64) {
	copy(dst, v)
	slices.Sort(dst)
	sum, threshold := 0.0, math.Inf(-1)
	for i, value := range slices.Backward(dst) {
		sum += value
		threshold = max(threshold, (sum-1)/float64(len(dst)-i))
	}
	for i, value := range v {
		dst[i] = max(value-threshold, 0)
	}
}

const (
	newtonLimit  = 100
	trustedSteps = 40 // leaves enough of newtonLimit for bisection alone to finish
)

// penalise solves yᵢ + λ·ln yᵢ = vᵢ − ν, with the ν that makes y sum to 1. The largest vᵢ must be 0:
// both Newton iterations then start on the side from which they cannot overshoot.
func penalise(y, v []float64, lambda float64) {
	// Either the largest weight is 1 here, or the mean vᵢ gets an equal share: both make the sum at least 1.
	count := float64(len(y))
	nu := max(-1, stat.Mean(v, nil)-1/count+lambda*math.Log(count))
	for range newtonLimit {
		var sum, slope float64
		for i := range y {
			y[i] = solveLogLinear(v[i]-nu, lambda)
			sum += y[i]
			slope += y[i] / (y[i] + lambda)
		}
		if math.Abs(sum-1) < 1e-13 {
			break
		}
		nu += (sum - 1) / slope
	}
	floats.Scale(1/floats.Sum(y), y)
}

// solveLogLinear returns the y ≤ 1 with y + λ·ln y = t.
func solveLogLinear(t, lambda float64) float64 {
	u := min(0, t/lambda)
	if t > 0 {
		u = math.Log(min(1, t+lambda*max(1, -math.Log(lambda))))
	}
	for range newtonLimit {
		y := math.Exp(u)
		change := (y + lambda*u - t) / (y + lambda)
		u -= change
		if math.Abs(change) < 1e-8*(1+math.Abs(u)) { // convergence is quadratic, so nothing is left
			break
		}
	}
	return math.Exp(u)
}
