package optim

// Bisect narrows [low, high] to the point where below turns from true to false, and returns both sides of it.
func Bisect(low, high float64, below func(float64) bool) (float64, float64) {
	for range 60 {
		if middle := (low + high) / 2; below(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return low, high
}
