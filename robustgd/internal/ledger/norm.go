package ledger

import "math"

// Accumulate extends a running t-norm by one term: it returns ((discount·norm)^t + term^t)^(1/t), for t from 1
// to infinity and arguments that are not negative. No power overflows or underflows on the way.
func Accumulate(norm, discount, term, t float64) float64 {
	hi, lo := max(discount*norm, term), min(discount*norm, term)
	switch {
	case lo == 0 || math.IsInf(t, 1) || math.IsInf(hi, 1):
		return hi
	case t == 1:
		return hi + lo
	}
	return hi * math.Exp(math.Log1p(math.Pow(lo/hi, t))/t)
}

// ToEuclidean is the largest Euclidean length of a vector of size values whose q-norm is 1.
func ToEuclidean(size int, q float64) float64 {
	return math.Pow(float64(size), max(0, 0.5-1/q))
}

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
