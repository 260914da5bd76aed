// Package simd holds the loops that touch every value of a gradient.
//
// Each kernel has a plain Go version, which defines it, and assembly for AVX2, AVX-512 and NEON,
// chosen at start. Results may differ between CPUs in their last bits, but never between runs on one.
//
// Values are stored as float32 and summed as float64, which holds any product of two of them. So
// nothing overflows near 3e38 or vanishes near 1e-45. The output comes first, and a slice that is too
// short panics, as it would in a loop. The package assumes a little-endian CPU.
package simd
