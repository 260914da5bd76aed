package evidence

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/round"
)

// play examines rounds whose values come from value, about their coordinate median. The parameters stand still.
// Its examiner is restored from an encoded state before every round, and must agree with one that is not.
// It returns each flagged client's first finding, as "test@round".
func play(t *testing.T, s Settings, rounds int, value func(round, client, j int) float64) map[int]string {
	t.Helper()
	e, restored, first := New(s), New(s), map[int]string{}
	for number := range rounds {
		r := Round{Number: uint64(number), Params: make([]float32, s.Size)}
		for i := range s.Clients {
			values := make([]float32, s.Size)
			for j := range values {
				values[j] = float32(value(number, i, j))
			}
			r.Gradients = append(r.Gradients, round.Gradient{Client: fmt.Sprint("c", 100+i), Round: r.Number, Values: values})
			r.Norms = append(r.Norms, simd.Norm(values))
		}
		for j := range s.Size * min(1, s.Tolerate) {
			var column []float64
			for _, g := range r.Gradients {
				column = append(column, float64(g.Values[j]))
			}
			r.Centre = append(r.Centre, float32(Median(column)))
		}
		var state State
		if data, err := cbor.Marshal(restored.State()); err != nil || cbor.Unmarshal(data, &state) != nil {
			t.Fatalf("the state cannot be encoded and decoded: %v", err)
		}
		restored = Restore(s, state)
		findings := e.Examine(r)
		if !slices.Equal(findings, restored.Examine(r)) {
			t.Fatalf("a restored examiner differs in round %d", number)
		}
		for i, f := range findings {
			if f.Test != "" && first[i] == "" {
				first[i] = fmt.Sprintf("%s@%d", f.Test, number)
			}
		}
	}
	return first
}

func TestHonestHabitsAreNotFlagged(t *testing.T) {
	source := rand.NewPCG(1, 1)
	random := rand.New(source)
	noise := random.NormFloat64
	fleet, stream := Settings{Size: 3, Clients: 10, Tolerate: 2}, Settings{Size: 3, Clients: 1}
	for name, c := range map[string]struct {
		Settings
		value func(round, client, j int) float64
	}{
		"all zeros":             {fleet, func(_, _, _ int) float64 { return 0 }},
		"each its own constant": {fleet, func(_, client, j int) float64 { return float64(client - j) }},
		"equal, but one rounds to bfloat16": {fleet, func(round, client, j int) float64 {
			bits := math.Float32bits(float32(math.Pow(0.9, float64(round+j))))
			if client == 0 {
				bits &^= 0xffff
			}
			return float64(math.Float32frombits(bits))
		}},
		"close together, far from the origin": {fleet, func(_, _, _ int) float64 { return 1e6 + noise() }},
		"whole-number sensors":                {Settings{Size: 1, Clients: 10, Tolerate: 2}, func(_, client, _ int) float64 { return math.Round(float64(client)/2 + 0.2*noise()) }},
		"rare hard examples": {fleet, func(round, _, _ int) float64 {
			if random.Float64() < 5/float64(round+5) {
				return noise()
			}
			return 1e-4 * noise()
		}},
		"a spell of hard examples, long after the rest were learnt": {fleet, func(round, client, _ int) float64 {
			if client == 0 && round > 400 {
				return 0.3 * noise()
			}
			return max(1e-3, math.Pow(0.97, float64(round))) * noise()
		}},
		"one whose data is never learnt": {fleet, func(round, client, j int) float64 {
			if client == 0 {
				round = 0
			}
			return math.Pow(0.98, float64(round)) * (math.Sin(float64(7*client+j)) + 0.1*noise())
		}},
		"everyone's data reverses": {fleet, func(round, client, j int) float64 {
			return math.Copysign(1, float64(200-round)) * (math.Sin(float64(7*client+j)) + 0.05*noise())
		}},
		"a stream that shrinks, and returns": {stream, func(round, _, _ int) float64 { return math.Pow(0.9, float64(round%250)) * (1 + 0.3*noise()) }},
		"a stream that grows":                {stream, func(round, _, _ int) float64 { return math.Pow(1.15, float64(round)) }},
		"a stream that starts with zeros":    {stream, func(round, _, _ int) float64 { return float64(min(1, round/80)) * noise() }},
	} {
		source.Seed(1, 1)
		if flagged := play(t, c.Settings, 500, c.value); len(flagged) > 0 {
			t.Errorf("%s: flagged %v", name, flagged)
		}
	}
}

func TestFaultsAreFlaggedOnTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	honest := func(client, j int) float64 { return math.Sin(float64(7*client+j)) + 0.05*random.NormFloat64() }
	fleet := Settings{Size: 8, Clients: 10, Tolerate: 2}
	for _, c := range []struct {
		Settings
		faulty int // clients, from round 30
		want   string
		value  func(round, client, j int) float64
	}{
		{fleet, 1, "burst@30", func(_, _, _ int) float64 { return -3e38 }},
		{Settings{Size: 8, Clients: 1}, 1, "burst@30", func(_, client, j int) float64 { return 30 * honest(client, j) }},
		{Settings{Size: 8, Clients: 10, Tolerate: 2, MaxGradient: 3}, 1, "proof@30", func(_, client, j int) float64 { return 2 * honest(client, j) }},
		{fleet, 1, "stuck@36", func(_, _, j int) float64 { return float64(j) / 8 }},
		{fleet, 2, "twin@35", func(round, _, j int) float64 { return 0.1 * math.Sin(float64(round*j+round)) }},
		{fleet, 1, "turn@35", func(_, client, j int) float64 { return -honest(client, j) }},
		{fleet, 1, "restless@39", func(_, client, j int) float64 { return honest(client, j) + random.NormFloat64() }},
	} {
		flagged := play(t, c.Settings, 60, func(round, client, j int) float64 {
			if round >= 30 && client < c.faulty {
				return c.value(round, client, j)
			}
			return honest(client, j)
		})
		if len(flagged) != c.faulty || flagged[0] != c.want {
			t.Errorf("flagged %v, want %s for the first %d", flagged, c.want, c.faulty)
		}
	}
}

func TestALiarCannotHideInAStreamOfTwo(t *testing.T) {
	flagged := play(t, Settings{Size: 1, Clients: 2}, 20, func(_, client, _ int) float64 { return math.Pow(1000, float64(client)) })
	if len(flagged) != 1 || flagged[1] != "burst@3" {
		t.Errorf("flagged %v", flagged)
	}
}

func TestSketchesKeepLengthsAndStayFinite(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 3))
	for _, size := range []int{1, 255, 257, 5000, 300_001} {
		s, v := newSketcher(size, 1), make([]float32, size)
		for j := range v {
			v[j] = float32(1 + random.NormFloat64())
		}
		sketch := make(Floats, s.width)
		s.sketch(sketch, v)
		if ratio := simd.Norm(sketch) / sketchScale / simd.Norm(v) / math.Sqrt(float64(s.sampled)/float64(size)); math.Abs(ratio-1) > 0.15 {
			t.Errorf("size %d: the sketch is %v times as long as it should be", size, ratio)
		}
		for _, b := range s.blocks { // the worst case: every sign agrees
			for j, sign := range b.signs {
				v[b.start+j] = sign / sketchScale * math.MaxFloat32
			}
		}
		if s.sketch(sketch, v); slices.Max(sketch) > math.MaxFloat32/2 {
			t.Errorf("size %d: the sketch reaches %v", size, slices.Max(sketch))
		}
	}
}

func TestNewNamesDoNotPushOutARegular(t *testing.T) {
	e, one := New(Settings{Size: 1, Clients: 3, Tolerate: 1}), []float32{1}
	for i := range 2000 {
		names := []string{fmt.Sprint("a", i), fmt.Sprint("b", i), fmt.Sprint("c", i)}
		if i < 2 || i%200 == 0 {
			names[2] = "regular"
		}
		r := Round{Number: uint64(i), Norms: []float64{1, 1, 1}, Centre: one, Params: one}
		for _, name := range names {
			r.Gradients = append(r.Gradients, round.Gradient{Client: name, Values: one, Round: r.Number})
		}
		e.Examine(r)
	}
	if kept, count := len(e.state.Records), e.record("regular").Count; kept > minRecords || count != 11 {
		t.Errorf("%d records, and %d of the regular's 11 gradients", kept, count)
	}
}

func TestJumpAllowsForRounding(t *testing.T) {
	for coarse, want := range map[bool]bool{false: true, true: false} {
		j := NewJump(1, 1)
		r := Round{Params: []float32{0}, Gradients: []round.Gradient{{Client: "a", Coarse: coarse}}}
		j.Examine(r, []float64{1}, []Finding{{Norm: 1}})
		if proved := j.Examine(r, []float64{1.004}, []Finding{{Norm: 1.004}}); (proved > 0) != want {
			t.Errorf("coarse %v: proved %v", coarse, proved)
		}
	}
}
