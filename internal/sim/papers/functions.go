package papers

import "math"

// Function is one of the one-dimensional objectives of Chang et al. Each has its minimum of 0 at 0,
// and its constants hold between −2 and 2.
type Function struct {
	Value, Gradient func(x float64) float64
	Mu, L, G        float64
}

// Functions returns the objectives by name: a quadratic, a strongly convex function, and two that only
// meet the Polyak-Łojasiewicz inequality.
func Functions() map[string]Function {
	return map[string]Function{
		"Q": {
			Value:    func(x float64) float64 { return x * x },
			Gradient: func(x float64) float64 { return 2 * x },
			Mu:       2, L: 2, G: 4,
		},
		"SC": {
			Value:    func(x float64) float64 { return x*x + 2*square(math.Sin(x/2)) },
			Gradient: func(x float64) float64 { return 2*x + math.Sin(x) },
			Mu:       2.2249, L: 3, G: 4.9093,
		},
		"PL1": {
			Value:    func(x float64) float64 { return x*x + square(math.Sin(2*x))/2 },
			Gradient: func(x float64) float64 { return 2*x + math.Sin(4*x) },
			Mu:       0.5051, L: 6, G: 4.9894,
		},
		"PL2": {
			Value: func(x float64) float64 {
				sine, _ := ripple(x)
				return x*x + 2.1*square(x*x)*sine
			},
			Gradient: func(x float64) float64 {
				sine, cosine := ripple(x)
				return 2*x + 2.1*x*(4*x*x*sine-math.Abs(x)*cosine)
			},
			Mu: 1.2362, L: 27.2043, G: 28.8458,
		},
	}
}

// ripple returns the sine and cosine of 1/|x|. The paper omits the absolute value, and then 0 is no minimum.
func ripple(x float64) (sine, cosine float64) {
	if math.Abs(x) < 1e-17 { // their terms are below rounding here, and 1/x may be infinite
		return 0, 0
	}
	return math.Sincos(1 / math.Abs(x))
}

func square(x float64) float64 { return x * x }

// Bowl is the quadratic Σλᵢxᵢ²/2 with these eigenvalues λ.
type Bowl []float64

// Value returns the quadratic at x, which is also its gap.
func (b Bowl) Value(x []float64) (sum float64) {
	for i, lambda := range b {
		sum += lambda * x[i] * x[i] / 2
	}
	return sum
}

// Gradient sets dst to the gradient at x.
func (b Bowl) Gradient(dst, x []float64) {
	for i, lambda := range b {
		dst[i] = lambda * x[i]
	}
}
