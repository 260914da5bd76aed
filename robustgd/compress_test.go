package robustgd_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/robustgd/robustgd/internal/codec"
	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd"
)

func compressedModel(clients int) robustgd.Settings {
	s := model(codec.MinValues+1, clients)
	s.Compression = "4bit"
	return s
}

func (r *rig) decode(payloads [][]byte) (values []float32, stated float64) {
	values = make([]float32, r.settings.Size)
	stated, err := codec.DecodeAll(values, payloads...)
	if err != nil {
		r.t.Fatal(err)
	}
	return values, stated
}

// compress makes the gradients what the daemon would decode.
func (r *rig) compress(gradients []robustgd.Gradient) {
	for i, g := range gradients {
		e := codec.Encoder{Codec: codec.Named(r.settings.Compression), Sender: g.Client, Round: g.Round}
		gradients[i].Values, gradients[i].CodecError = r.decode(e.Gradient(g.Values, 0))
	}
}

func (r *rig) showsTheModel() bool {
	model := make([]float32, r.settings.Size)
	simd.Narrow(model, r.Model())
	return slices.Equal(model, r.Params())
}

func TestDifferencesLeadToThePublishedPointAndTheRunToTheModel(t *testing.T) {
	s := compressedModel(3)
	s.Rounds, s.Optimizer.Statistics = 20, []optim.Statistic{{Offset: 10, Length: 5, NonNegative: true}}
	r, undisturbed := start(t, s), start(t, s)
	for held := slices.Clone(r.Params()); r.Round() < 19; r.restart() {
		r.run(1)
		undisturbed.run(1)
		difference, _ := r.decode(r.Difference())
		if simd.Add(held, difference); !slices.Equal(held, r.Params()) || r.showsTheModel() || !bytes.Equal(r.encoded(), undisturbed.encoded()) {
			t.Fatalf("round %d is not the last one plus its difference, or a restart has changed it", r.Round())
		}
		near(t, "a running statistic", float64(held[12]), r.Model()[12])
	}
	published := slices.Clone(r.Params())
	r.settings.Compression = "none"
	r.restart()
	if r.restart(); !slices.Equal(published, r.Params()) {
		t.Error("turning compression off has changed the open round")
	}
	r.settings.Compression, r.settings.Rounds = "4bit", 19
	r.restart()
	if undisturbed.run(1); !r.showsTheModel() || !undisturbed.showsTheModel() || undisturbed.Difference() != nil {
		t.Error("a finished run does not publish the model")
	}
}

func TestADifferenceThatOverflowsIsNotSent(t *testing.T) {
	s := compressedModel(1)
	s.Aggregator, s.Optimizer = "mean", optim.Settings{Method: optim.GD, Eta: new(2.0)}
	engine, err := robustgd.New(s, slices.Repeat([]float64{3e38}, s.Size))
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{Engine: engine, t: t, settings: s}
	if r.step(slices.Repeat([]float32{3e38}, s.Size)); r.Difference() != nil || !r.showsTheModel() || r.Params()[0] > 0 {
		t.Errorf("the parameters start with %v", r.Params()[0])
	}
}

func TestTinyModelsAreNotCompressed(t *testing.T) {
	s := compressedModel(1)
	if s.Size = codec.MinValues - 1; start(t, s).Plan().Compression != "" {
		t.Error("it is compressed")
	}
}

// quadratic returns gradients of Σ curve·(x − centre)²/2 at parameters, for each client.
func (r *rig) quadratic(params []float32, curve, centre []float64) []robustgd.Gradient {
	row := make([]float32, len(params))
	for j, x := range params {
		row[j] = float32(curve[j] * (float64(x) - centre[j]))
	}
	return r.named(slices.Repeat([][]float32{row}, r.settings.Clients)...)
}

func drawQuadratic(random *rand.Rand, size int, convexity float64) (curve, centre []float64) {
	for range size {
		curve, centre = append(curve, convexity+(1-convexity)*random.Float64()), append(centre, random.NormFloat64())
	}
	return curve, centre
}

// With convexity 1 an exact step would end at the minimum, so all of the gap is the codec's.
func TestNoBoundIsBelowTheTrueGapUnderCompression(t *testing.T) {
	numbers, closest := map[string]uint64{}, map[string]float64{}
	const worlds, rounds = 60, 8
	for seed := range uint64(worlds) {
		random := rand.New(rand.NewPCG(seed, 4))
		s := compressedModel(pick(random, 1, 3))
		s.Compression, s.Aggregator, s.Tolerate = pick(random, "4bit", "4bit", "bfloat16"), "mean", new(0)
		s.Optimizer = optim.Settings{Method: pick(random, optim.GD, optim.GD, optim.AGD), Smoothness: 1, Convexity: pick(random, 0.999, 0.3), Noise: new(0.0)}
		s.Budget.Scale, s.MaxStaleness, s.Reference = new(1e-9), pick(random, int64(0), 0, 1), pick(random, "", "", "lab")
		curve, centre := drawQuadratic(random, s.Size, s.Optimizer.Convexity)
		r, goingUp, last := start(t, s), pick(random, true, false), []float32(nil)
		for round := range rounds {
			gradients := r.quadratic(r.Params(), curve, centre)
			if s.Reference != "" {
				gradients = append(gradients, gradients[0])
				gradients[s.Clients].Client = s.Reference
			} else if s.MaxStaleness > 0 && round%3 == 2 {
				gradients[0].Values, gradients[0].Round = r.quadratic(last, curve, centre)[0].Values, r.Round()-1
			}
			if last = slices.Clone(r.Params()); goingUp {
				r.compress(gradients)
			}
			if r.send(gradients); round == 3 {
				r.restart()
			}
			var gap float64
			for j, x := range r.Model() {
				gap += curve[j] * (x - centre[j]) * (x - centre[j]) / 2
			}
			bounds := r.Bounds()
			check(t, seed, round, "observed", bounds.Observed, bounds.ObservedReason, gap, numbers, closest)
			check(t, seed, round, "declared", bounds.Declared, bounds.DeclaredReason, gap, numbers, closest)
		}
	}
	for _, name := range []string{"declared", "observed"} {
		if numbers[name] < worlds*rounds/2 || closest[name] < 0.5 {
			t.Errorf("the %s bound was a number in %d rounds, and the gap reached %v of it", name, numbers[name], closest[name])
		}
	}
}

func TestAStatedErrorIsExposureUpToWhatACodecCanLose(t *testing.T) {
	for stated, want := range map[float64]float64{0: 0, -1: 0, 0.25: 0.25, 1e30: 2 * codec.MaxError} {
		s := compressedModel(1)
		s.Aggregator = "mean"
		r, row := start(t, s), make([]float32, s.Size)
		row[0] = 2
		r.send([]robustgd.Gradient{{Client: "a", Values: row, CodecError: stated}})
		near(t, fmt.Sprint("the exposure for ", stated), r.Status().Exposure, want)
	}
}

// The hardest fleet agrees exactly, so that the codec's error is all that sets a client apart.
func TestCompressionRaisesNoSuspicion(t *testing.T) {
	for _, noise := range []float64{0, 0.01, 1} {
		for _, compressing := range []int{1, 4, 9, 10} {
			random := rand.New(rand.NewPCG(uint64(compressing), 5))
			s := compressedModel(10)
			s.MaxGradient, s.Optimizer = new(20.0), optim.Settings{Step: 0.02}
			if noise == 0 {
				s.MaxGradient, s.Optimizer = nil, optim.Settings{Method: optim.GD, Smoothness: 1, Convexity: 0.1, Noise: new(0.0)}
			}
			curve, centre := drawQuadratic(random, s.Size, 0.1)
			r := start(t, s)
			for round := range 100 {
				gradients := r.quadratic(r.Params(), curve, centre)
				for i := range gradients {
					row := slices.Clone(gradients[i].Values)
					for j := range row {
						row[j] += float32(noise * random.NormFloat64())
					}
					if gradients[i].Values = row; s.MaxGradient != nil {
						simd.Scale(row, row, min(1, *s.MaxGradient/simd.Norm(row)))
					}
				}
				if round >= 30*(compressing%2) { // some begin only later
					r.compress(gradients[:compressing])
				}
				r.send(gradients)
			}
			r.alerts = r.TakeAlerts()
			if len(r.alerts) > 0 || r.Status().Spent > 0 {
				t.Errorf("noise %v, %d clients that compress: spent %v, and %d alerts: %.600v", noise, compressing, r.Status().Spent, len(r.alerts), fmt.Sprint(r.alerts))
			}
		}
	}
}
