// Package pnorm keeps running p-norms, in which the budget, the exposure and the error bounds add up.
package pnorm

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
