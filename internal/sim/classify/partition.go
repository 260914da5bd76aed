package classify

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"
)

// Even deals the examples out at random, in shares whose sizes differ by one at most.
func (d Dataset) Even(clients int, rng *rand.Rand) ([][]int, error) {
	if err := d.checkFleet(clients); err != nil {
		return nil, err
	}
	return cut(rng.Perm(d.Len()), clients), nil
}

// Dirichlet splits each class among the clients in proportions drawn from a symmetric Dirichlet distribution.
// The smaller alpha is, the more the shares differ. No share is empty.
func (d Dataset) Dirichlet(clients int, alpha float64, rng *rand.Rand) ([][]int, error) {
	if err := d.checkFleet(clients); err != nil {
		return nil, err
	}
	if !(alpha > 0) || math.IsInf(alpha, 0) {
		return nil, fmt.Errorf("the Dirichlet concentration is %v, but must be finite and above 0", alpha)
	}
	shares := make([][]int, clients)
	bounds := make([]float64, clients)
	for _, class := range d.shuffledClasses(rng) {
		drawProportions(bounds, alpha, rng)
		floats.CumSum(bounds, bounds)
		from := 0
		for c, bound := range bounds {
			to := int(math.Round(bound / bounds[clients-1] * float64(len(class))))
			shares[c] = append(shares[c], class[from:to]...)
			from = to
		}
	}
	for c := range shares {
		if len(shares[c]) == 0 {
			largest := 0
			for other := range shares {
				if len(shares[other]) > len(shares[largest]) {
					largest = other
				}
			}
			last := len(shares[largest]) - 1
			shares[c], shares[largest] = []int{shares[largest][last]}, shares[largest][:last]
		}
	}
	return shares, nil
}

// drawProportions fills dst with Gamma(alpha) draws, scaled so that the largest is 1. It works on logarithms,
// by Gamma(a) = Gamma(a+1)·U^(1/a), because the draws themselves all underflow when alpha is small.
func drawProportions(dst []float64, alpha float64, rng *rand.Rand) {
	gamma := distuv.Gamma{Alpha: alpha + 1, Beta: 1, Src: rng}
	for i := range dst {
		dst[i] = math.Log(gamma.Rand()) - min(rng.ExpFloat64()/alpha, math.MaxFloat64)
	}
	top := floats.Max(dst)
	for i, v := range dst {
		dst[i] = math.Exp(v - top)
	}
}

// OneClass gives client c examples of class c modulo Classes alone; clients of the same class split it evenly.
// With fewer clients than classes, each gets as few whole classes as will cover them all.
func (d Dataset) OneClass(clients int, rng *rand.Rand) ([][]int, error) {
	if err := d.checkFleet(clients); err != nil {
		return nil, err
	}
	shares := make([][]int, clients)
	for label, class := range d.shuffledClasses(rng) {
		owners := max(1, (clients-label+d.Classes-1)/d.Classes)
		if len(class) < owners {
			return nil, fmt.Errorf("class %d has %d examples, too few for %d clients", label, len(class), owners)
		}
		for k, part := range cut(class, owners) {
			c := (label + k*d.Classes) % clients
			shares[c] = append(shares[c], part...)
		}
	}
	return shares, nil
}

func (d Dataset) checkFleet(clients int) error {
	if clients < 1 || clients > d.Len() {
		return fmt.Errorf("%d examples can be dealt to 1 to %[1]d clients, not to %d", d.Len(), clients)
	}
	return nil
}

// shuffledClasses returns the indices of each class, in random order.
func (d Dataset) shuffledClasses(rng *rand.Rand) [][]int {
	classes := make([][]int, d.Classes)
	for _, i := range rng.Perm(d.Len()) {
		classes[d.Labels[i]] = append(classes[d.Labels[i]], i)
	}
	return classes
}

func cut(indices []int, parts int) [][]int {
	shares := make([][]int, parts)
	for p := range shares {
		n := len(indices) / (parts - p)
		shares[p], indices = slices.Clip(indices[:n]), indices[n:]
	}
	return shares
}
