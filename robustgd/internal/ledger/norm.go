package ledger

import "math"

// noiseNorm bounds the mean q-norm of size independent standard normal values. For q = 2 it is √size.
func noiseNorm(size int, q float64) float64 {
	d := float64(size)
	perValue := math.Sqrt(2 * math.Log(2*d)) // bounds the mean of the largest
	if !math.IsInf(q, 1) {
		logGamma, _ := math.Lgamma((q + 1) / 2)
		perValue = min(perValue, math.Sqrt2*math.Exp((logGamma-math.Log(math.SqrtPi))/q)) // the q-th moment's root
	}
	return math.Pow(d, 1/q) * perValue
}

// qNorm is the q-norm of the size values that at returns.
func qNorm(size int, q float64, at func(int) float64) float64 {
	var sum, largest float64
	for j := range size {
		v := math.Abs(at(j))
		sum += v
		largest = max(largest, v)
	}
	switch {
	case q == 1:
		return sum
	case largest == 0 || math.IsInf(q, 1):
		return largest
	}
	sum = 0
	for j := range size {
		sum += math.Pow(math.Abs(at(j))/largest, q)
	}
	return largest * math.Pow(sum, 1/q)
}
