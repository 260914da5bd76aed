package simd

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// eachSet runs a test on every instruction set that this CPU has.
func eachSet(t *testing.T, test func(*testing.T, *rand.Rand)) {
	defer func(chosen kernels) { best = chosen }(best)
	for _, best = range supported() {
		t.Run(best.name, func(t *testing.T) { test(t, rand.New(rand.NewPCG(1, 2))) })
	}
}

// ranges are ordinary values, huge ones, tiny ones, and close ones far from the origin.
var ranges = []struct{ centre, spread float64 }{{0, 1}, {0, 3e38}, {0, 1e-22}, {0, 1e-42}, {1e7, 4}}

// random returns a vector from one of the ranges, at an odd address.
func random(rng *rand.Rand, n, kind int) []float32 {
	v := make([]float32, n+1)[1:]
	for i := range v {
		v[i] = float32(ranges[kind].centre + ranges[kind].spread*(2*rng.Float64()-1))
	}
	return v
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Fatalf("%s = %g, want %g", what, got, want)
	}
}

func same[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}

func TestVectorsMatchPlainGo(t *testing.T) {
	eachSet(t, func(t *testing.T, rng *rand.Rand) {
		for kind := range ranges {
			for _, n := range []int{0, 1, 31, 32, 33, 64, 95, 1000} {
				a, b := random(rng, n, kind), random(rng, n, kind)
				norms := math.Sqrt(dotGo(a, a) * dotGo(b, b))
				near(t, "Dot", Dot(a, b), dotGo(a, b), 1e-13*norms)
				squared := squaredDistanceGo(a, b)
				near(t, "Distance", Distance(a, b), math.Sqrt(squared), 1e-13*math.Sqrt(squared))

				// The outputs have one value to spare, which must stay zero.
				point, wantWide := make([]float64, n+1), make([]float64, n+1)
				Widen(point, b)
				widenGo(wantWide, b)
				same(t, "Widen", point, wantWide)
				near(t, "SquaredDistanceTo", SquaredDistanceTo(a, point), squared, 1e-13*squared)

				sum := slices.Clone(point)
				Pull(sum, a, point, 0.25)
				pullGo(wantWide, a, point, 0.25)
				same(t, "Pull", sum, wantWide)

				got, want := make([]float32, n+1), make([]float32, n+1)
				Narrow(got, sum[:n])
				narrowGo(want, sum[:n])
				same(t, "Narrow", got, want)
				for _, by := range []float64{-0.3, 1e-60, 1e60} {
					Scale(got, a, by)
					scaleGo(want, a, by)
					same(t, "Scale", got, want)
				}
			}
		}
	})
}

func TestWeightedSum(t *testing.T) {
	eachSet(t, func(t *testing.T, rng *rand.Rand) {
		const offset = 7
		for _, count := range []int{0, 1, 12, 13, 30} {
			for _, n := range []int{0, 1, 32, 95, 1000} {
				vectors, weights, want := make([][]float32, count), make([]float64, count), make([]float64, n+1)
				for i := range vectors {
					vectors[i], weights[i] = random(rng, offset+n, count%len(ranges)), math.Ldexp(1, i-9) // so that no product is rounded
					for j, x := range vectors[i][offset:] {
						want[j] += weights[i] * float64(x)
					}
				}
				got := append(slices.Repeat([]float64{1}, n), 0)
				WeightedSum(got[:n], vectors, offset, weights)
				same(t, "WeightedSum", got, want)
			}
		}
	})
}

func TestNormAtTheEndsOfTheRange(t *testing.T) {
	eachSet(t, func(t *testing.T, _ *rand.Rand) {
		for _, x := range []float32{math.MaxFloat32, math.SmallestNonzeroFloat32} {
			v, opposite := slices.Repeat([]float32{x}, 100), slices.Repeat([]float32{-x}, 100)
			near(t, "Norm", Norm(v)/float64(x), 10, 1e-13)
			near(t, "Distance", Distance(v, opposite)/float64(x), 20, 1e-13)
		}
	})
}

func TestNonFiniteValuesAreFoundAnywhere(t *testing.T) {
	eachSet(t, func(t *testing.T, rng *rand.Rand) {
		for kind := range ranges {
			v, tile := random(rng, 2*Lanes+5, kind), make([]Row, 2)
			if got := FirstNonFinite(v); got != -1 {
				t.Fatalf("found %g among finite values", v[got])
			}
			for at := range v {
				for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
					spoilt := slices.Clone(v)
					spoilt[at] = float32(bad)
					if got := FirstNonFinite(spoilt); got != at {
						t.Fatalf("found %g at %d, want %d", bad, got, at)
					}
					for offset := 0; offset < len(v); offset += Lanes {
						if finite := Gather(tile, [][]float32{spoilt, v}, offset); finite == (whole(at) == offset) {
							t.Fatalf("Gather from %d = %t with %g at %d", offset, finite, bad, at)
						}
					}
				}
			}
		}
	})
}

func TestFromHalf(t *testing.T) {
	halves := slices.Repeat([]uint16{0x3c00, 0xc000, 0x7bff, 0x0001, 0xfc00}, 5)
	got := make([]float32, len(halves))
	FromHalf(got, halves)
	same(t, "FromHalf", got, slices.Repeat([]float32{1, -2, 65504, 0x1p-24, float32(math.Inf(-1))}, 5))
}

func TestBytesAndValues(t *testing.T) {
	encoded := []byte{0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0}
	same(t, "Bytes", Bytes([]float32{1, -2}), encoded)
	for offset := range 4 {
		b := Bytes(make([]float32, 4))[offset:][:9]
		copy(b, encoded)
		values := Values[float32](b)
		same(t, "Values", values, []float32{1, -2})
		clear(b)
		if shared := values[0] == 0; shared != (offset == 0 || loadsAnywhere) {
			t.Errorf("at offset %d, shared = %t", offset, shared)
		}
	}
	same(t, "Values of nothing", Values[float64](Bytes[float64](nil)), nil)
}

func randomTile(rng *rand.Rand, rows, kind int) []Row {
	vectors, tile := make([][]float32, rows), make([]Row, rows)
	for i := range vectors {
		vectors[i] = random(rng, 3+Lanes, kind)
	}
	Gather(tile, vectors, 3)
	return tile
}

func column(tile []Row, lane int) (values []float32) {
	for i := range tile {
		values = append(values, tile[i][lane])
	}
	return values
}

func TestNetworkSortsAndTrims(t *testing.T) {
	eachSet(t, func(t *testing.T, rng *rand.Rand) {
		for rows := 1; rows < 300; rows += 1 + rows/34*20 {
			network := NewNetwork(rows)
			tile := randomTile(rng, rows, rows%len(ranges))
			sorted, trimmed, trim := slices.Clone(tile), slices.Clone(tile), rng.IntN((rows+1)/2)
			network.Sort(rows)
			network.Apply(sorted, Ahead{})
			if len(network.pairs) > maxExchanges(rows) {
				t.Fatalf("%d rows take %d exchanges, with room for %d", rows, len(network.pairs), maxExchanges(rows))
			}
			network.Trim(rows, trim)
			network.Apply(trimmed, Ahead{make([][]float32, rows), Lanes})
			for lane := range Lanes {
				want := slices.Sorted(slices.Values(column(tile, lane)))
				same(t, "sorted", column(sorted, lane), want)
				middle := column(trimmed[trim:rows-trim], lane)
				slices.Sort(middle)
				same(t, "trimmed", middle, want[trim:rows-trim])
			}
		}
	})
}

func TestRepeatedNetworkSortsEachTile(t *testing.T) {
	eachSet(t, func(t *testing.T, rng *rand.Rand) {
		const room = 40
		network := NewNetwork(room)
		for rows := 1; rows <= room; rows++ {
			tiles := randomTile(rng, room/rows*rows, 0)
			sorted := slices.Clone(tiles)
			network.Sort(rows)
			network.Repeat(room / rows)
			network.Apply(sorted, Ahead{})
			for first := 0; first < len(tiles); first += rows {
				want := slices.Sorted(slices.Values(column(tiles[first:][:rows], 7)))
				same(t, "sorted", column(sorted[first:][:rows], 7), want)
			}
		}
	})
}

func TestTilesMatchPlainGo(t *testing.T) {
	eachSet(t, func(t *testing.T, rng *rand.Rand) {
		for rows := 1; rows < 20; rows++ {
			tile := randomTile(rng, rows, rows%len(ranges))
			var mean, wantMean WideRow
			Mean(&mean, tile)
			meanGo(&wantMean, tile)
			same(t, "Mean", mean[:], wantMean[:])

			var lists []uint16
			for range 1 + 2*rows {
				members := rng.Perm(rows)[:rng.IntN(rows+1)]
				lists = append(lists, uint16(len(members)))
				for _, row := range members {
					lists = append(lists, uint16(row))
				}
			}
			wide, want := make([]WideRow, rows), make([]Row, rows)
			for i := range wide {
				widenGo(wide[i][:], tile[i][:])
			}
			mixGo(want, wide, lists, 0.01)
			Mix(tile, make([]WideRow, rows), lists, 0.01)
			same(t, "Mix", tile, want)
		}
	})
}

func TestCrossDistances(t *testing.T) {
	eachSet(t, func(t *testing.T, rng *rand.Rand) {
		strips := make([]Strip, 10)
		for kind := range ranges {
			for _, n := range []int{StripWidth, 1, 100} {
				vectors := make([][]float32, len(strips))
				for i := range vectors {
					vectors[i] = random(rng, n, kind)
				}
				var dst [4][]float64
				for i := range dst {
					dst[i] = make([]float64, 2+i)
				}
				squares := make([]float64, len(strips))
				width := Pack(strips, squares, vectors, 0)
				for i, vector := range vectors {
					near(t, "squared length", squares[i], dotGo(vector, vector), 1e-13*squares[i])
				}
				if !new(CrossDistances).Add(&dst, (*[4]Strip)(strips), strips[4:], width, Ahead{vectors[:2], n}) {
					t.Fatal("finite strips were refused")
				}
				for i := range dst {
					for j, got := range dst[i] {
						want := squaredDistanceGo(vectors[i], vectors[4+j])
						near(t, "squared distance", got, want, 1e-6*want)
					}
				}
			}
		}
	})
}

func BenchmarkVectors(b *testing.B) {
	for _, n := range []int{1000, 1_000_000} {
		rng := rand.New(rand.NewPCG(1, 2))
		x, y, wide := random(rng, n, 0), random(rng, n, 0), make([]float64, n)
		for _, kernel := range []struct {
			name string
			run  func()
		}{
			{"FirstNonFinite", func() { FirstNonFinite(x) }},
			{"Widen", func() { Widen(wide, x) }},
			{"Narrow", func() { Narrow(x, wide) }},
			{"Norm", func() { Norm(x) }},
			{"Distance", func() { Distance(x, y) }},
		} {
			b.Run(fmt.Sprint(kernel.name, "/", n), func(b *testing.B) {
				b.SetBytes(4 * int64(n))
				for b.Loop() {
					kernel.run()
				}
			})
		}
	}
}
