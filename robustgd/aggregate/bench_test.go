package aggregate

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// BenchmarkAggregate times each rule and stage with a fifth of the clients tolerated.
// Choose the number of threads with -cpu.
func BenchmarkAggregate(b *testing.B) {
	all := []Settings{{Rule: "median", Before: []string{"arc"}}, {Rule: "median", Before: []string{"bucketing"}}}
	for _, rule := range Rules() {
		all = append(all, Settings{Rule: rule})
	}
	for _, shape := range [][2]int{
		{10, 1000}, {10, 1_000_000}, {32, 100_000}, {100, 100_000}, {32, 1_000_000},
		{23, 77_777}, {200, 50}, {1000, 1000}, {4096, 1000},
	} {
		n, size := shape[0], shape[1]
		b.Run(fmt.Sprintf("%dx%d", n, size), func(b *testing.B) {
			rows, reference := fleets[0].draw(rand.New(rand.NewPCG(1, 2)), n, 0, size)
			for _, s := range all {
				s.Tolerate, s.Size, s.MaxInputs = n/5, size, n
				b.Run(strings.Join(append(s.Before, s.Rule), "+"), func(b *testing.B) {
					a, dst := mustNew(b, s), make([]float64, size)
					b.SetBytes(4 * readCost(rows))
					for b.Loop() {
						a.Restore(State{}, nil) // or centred clipping would start at its answer
						if err := a.Aggregate(dst, rows, reference, 0); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
		})
	}
}
