package vectors

// CycleGradient is the gradient of Lessard, Recht and Packard's function, with μ = 1, L = 25 and its minimum
// at 0. From 3.3, the heavy ball that is fastest on quadratics cycles on it for ever.
func CycleGradient(x float64) float64 { return 25*x - 24*min(max(x-1, 0), 1) }
