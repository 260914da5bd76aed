package history

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/simd"
)

// distrust returns the mean distrust of the first clients, and of the rest.
func distrust(h *History, first int) (liars, others float64) {
	for i, r := range h.Records() {
		if i < first {
			liars += r.Distrust / float64(first)
		} else {
			others += r.Distrust / float64(len(h.Records())-first)
		}
	}
	return liars, others
}

func TestDirectionsThatNobodyElseHasLoseTrust(t *testing.T) {
	for _, clients := range []int{20, 300} {
		for _, together := range []bool{true, false} {
			s := Settings{Size: 100, Clients: clients, Tolerate: clients / 5, Seed: 3}
			f, h := newFleet(s), New(s)
			var pushes [][]float32
			for range s.Tolerate {
				pushes = append(pushes, f.normal(s.Size))
			}
			f.forge = func(client int, g []float32) {
				if client < s.Tolerate && together {
					f32.AddScaled(g, 4, pushes[0])
				} else if client < s.Tolerate {
					f32.AddScaled(g, 4, pushes[client])
				}
			}
			f.run(30, h)
			if liars, others := distrust(h, s.Tolerate); liars < 0.6 || others > 0.1 {
				t.Errorf("%d clients, together %v: the liars' distrust is %.2f, and the others' %.2f", clients, together, liars, others)
			}
		}
	}
}

func TestASuddenChangeAndANewNameCountForLess(t *testing.T) {
	s := Settings{Size: 50, Clients: 7, Tolerate: 2, Seed: 4}
	f, h := newFleet(s), New(s)
	f.run(20, h)
	var gradients []round.Gradient
	for i, r := range h.Records() {
		values := make([]float32, s.Size)
		f32.Sub(values, f.past[20], f.targets[i])
		gradients = append(gradients, round.Gradient{Client: r.Client, Values: values})
	}
	f32.Scale(gradients[0].Values, gradients[0].Values, -10)
	gradients[6].Client = fmt.Sprint(gradients[6].Client, "-again")
	for i, sample := range h.Observe(20, gradients, make([]float64, 7), f.past[20]) {
		if odd := i == 0 || i == 6; odd && sample.Trust > 0.1 || !odd && sample.Trust < 0.9 {
			t.Errorf("client %d has the trust %v", i, sample.Trust)
		}
	}
}

func TestAClientWithNoPastIsNotBehindThoseWhoSawTheEarlySteps(t *testing.T) {
	s := Settings{Size: 50, Clients: 6, Tolerate: 1, Seed: 5}
	f, h := newFleet(s), New(s)
	for i := range f.targets {
		f.targets[i] = f.targets[0]
	}
	everyone := f.targets
	f.targets = everyone[:5]
	f.run(100, h)
	f.targets = everyone
	for _, client := range []string{"c0005", "c0000"} { // one joins late, and one is released
		h.Forget(client)
		if f.run(100, h); h.Find(client).Distrust > 0.1 {
			t.Errorf("after 100 gradients like the others', %s has the distrust %.2f", client, h.Find(client).Distrust)
		}
	}
}

// The liars share a mixture of honest targets, which no test of directions can fault.
func TestClientsThatSpeakWithOneVoiceLoseTrustUnlessTheyAreMany(t *testing.T) {
	for alike, liars := range map[int]bool{4: true, 8: false} {
		s := Settings{Size: 100, Clients: 20, Tolerate: 4, Seed: 6}
		f, h := newFleet(s), New(s)
		for _, target := range f.targets {
			f32.AddScaled(target, 0.5, f.normal(s.Size))
		}
		for i := range alike {
			f.targets[i] = f.targets[0]
		}
		f.run(30, h)
		if got, others := distrust(h, alike); liars && got < 0.8 || !liars && got > 0.1 || others > 0.2 {
			t.Errorf("%d alike clients have the distrust %.2f, and the others %.2f", alike, got, others)
		}
	}
}

// Whatever finite values come, a NaN in one record would spoil every later step.
func TestTrustStaysBetweenZeroAndOne(t *testing.T) {
	for seed := range uint64(20) {
		s := Settings{Size: 8 << (seed % 5), Clients: 5 + int(seed), Tolerate: 2, Seed: seed, Probations: true}
		f, h := newFleet(s), New(s)
		scales := []float32{0, 1e-44, 1e-20, 1, 3e38}
		var scale float32
		for number := range uint64(100) {
			if number%10 == 0 {
				scale = scales[f.random.IntN(len(scales))]
			}
			draw := func(client int) []float32 {
				v, by := make([]float32, s.Size), scale
				if client < int(seed%4) {
					by = scales[f.random.IntN(len(scales))]
				}
				for j := range v {
					v[j] = by * float32(f.random.IntN(3)-1)
				}
				return v
			}
			gradients, norms := make([]round.Gradient, s.Clients), make([]float64, s.Clients)
			for i := range gradients {
				gradients[i] = round.Gradient{Client: fmt.Sprint("c", i), Values: draw(i), Loss: draw(i)[0]}
				norms[i] = simd.Norm(gradients[i].Values)
			}
			for _, sample := range h.Observe(number, gradients, norms, draw(0)) {
				if !(sample.Trust >= 0 && sample.Trust <= 1 && sample.Stature >= 0) {
					t.Fatalf("seed %d, round %d: the trust is %v, with %+v", seed, number, sample.Trust, sample.Record)
				}
			}
			h.Remember(slices.Repeat([]float64{1}, s.Clients))
		}
	}
}
