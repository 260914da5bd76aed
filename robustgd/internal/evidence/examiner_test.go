package evidence

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/internal/history"
	"github.com/robustgd/robustgd/robustgd/internal/rank"
)

// bench is an examiner with its history.
type bench struct {
	*Examiner
	history *history.History
}

func newBench(s Settings) bench {
	h := history.New(s.Settings)
	return bench{New(s, h), h}
}

// examine plays a round about the coordinate median of its gradients. The parameters stand still.
func (b bench) examine(gradients []round.Gradient) []Finding {
	s := b.settings
	var norms, clips []float64
	for _, g := range gradients {
		norms, clips = append(norms, simd.Norm(g.Values)), append(clips, 1)
	}
	r := Round{Samples: b.history.Observe(0, gradients, norms, make([]float32, s.Size)), Ages: make([]uint64, len(gradients))}
	b.Screen(r.Samples)
	if s.Tolerate > 0 {
		centre := make([]float32, s.Size)
		for j := range centre {
			var column []float64
			for _, g := range gradients {
				column = append(column, float64(g.Values[j]))
			}
			centre[j] = float32(rank.Median(column))
		}
		for _, g := range gradients {
			r.Distances = append(r.Distances, simd.Distance(g.Values, centre))
		}
		r.Centre = make(sketch, s.Width())
		b.history.Sketch(r.Centre, centre)
	}
	defer b.history.Remember(clips)
	return b.Examine(r)
}

// restored returns a bench that goes on from b's encoded state.
func (b bench) restored(t *testing.T) bench {
	t.Helper()
	var state struct {
		History  history.State
		Evidence State
	}
	saved := state
	saved.History, saved.Evidence = b.history.State(), b.State()
	if data, err := cbor.Marshal(saved); err != nil || cbor.Unmarshal(data, &state) != nil {
		t.Fatalf("the state cannot be encoded and decoded: %v", err)
	}
	h := history.Restore(b.settings.Settings, state.History)
	return bench{Restore(b.settings, h, state.Evidence), h}
}

func settings(size, clients, tolerate int) Settings {
	return Settings{Settings: history.Settings{Size: size, Clients: clients, Tolerate: tolerate}}
}

// play examines rounds whose values come from value, and returns each flagged client's first finding, as "test@round".
// A second examiner is restored before every round, and must agree.
func play(t *testing.T, s Settings, rounds int, value func(round, client, j int) float64) map[int]string {
	t.Helper()
	b, restored, first := newBench(s), newBench(s), map[int]string{}
	for number := range rounds {
		var gradients []round.Gradient
		for i := range s.Clients {
			values := make([]float32, s.Size)
			for j := range values {
				values[j] = float32(value(number, i, j))
			}
			gradients = append(gradients, round.Gradient{Client: fmt.Sprint("c", 100+i), Values: values})
		}
		restored = restored.restored(t)
		findings := b.examine(gradients)
		if !slices.Equal(findings, restored.examine(gradients)) {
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
	fleet, stream := settings(3, 10, 2), settings(3, 1, 0)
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
		"whole-number sensors":                {settings(1, 10, 2), func(_, client, _ int) float64 { return math.Round(float64(client)/2 + 0.2*noise()) }},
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
	fleet := settings(8, 10, 2)
	for _, c := range []struct {
		Settings
		faulty int // clients, from round 30
		want   string
		value  func(round, client, j int) float64
	}{
		{fleet, 1, "burst@30", func(_, _, _ int) float64 { return -3e38 }},
		{settings(8, 1, 0), 1, "burst@30", func(_, client, j int) float64 { return 30 * honest(client, j) }},
		{Settings{Settings: fleet.Settings, MaxGradient: 3}, 1, "proof@30", func(_, client, j int) float64 { return 2 * honest(client, j) }},
		{fleet, 1, "stuck@36", func(_, _, j int) float64 { return float64(j) / 8 }},
		{fleet, 2, "twin@35", func(round, _, j int) float64 { return 0.1 * math.Sin(float64(round*j+round)) }},
		{fleet, 4, "group@30", func(_, client, j int) float64 { return 20 * honest(client, j) }},
		{fleet, 1, "frozen@42", func(round, _, j int) float64 { return math.Sin(float64(j)) * (1 + 0.01*math.Sin(float64(round))) }},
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
	flagged := play(t, settings(1, 2, 0), 20, func(_, client, _ int) float64 { return math.Pow(1000, float64(client)) })
	if len(flagged) != 1 || flagged[1] != "burst@3" {
		t.Errorf("flagged %v", flagged)
	}
}

func TestNewNamesDoNotPushOutARegular(t *testing.T) {
	b, one := newBench(settings(1, 3, 1)), []float32{1}
	for i := range 2000 {
		gradients := []round.Gradient{{Client: fmt.Sprint("a", i), Values: one}, {Client: fmt.Sprint("b", i), Values: one}, {Client: fmt.Sprint("c", i), Values: one}}
		if i < 2 || i%200 == 0 {
			gradients[2].Client = "regular"
		}
		b.examine(gradients)
	}
	if kept, count := len(b.state.Records), b.record("regular").Count; kept > (Settings{}).MaxRecords()+3 || count != 11 {
		t.Errorf("%d records, and %d of the regular's 11 gradients", kept, count)
	}
}

func TestJumpAllowsForRounding(t *testing.T) {
	whole := func(int) float64 { return 1 }
	for coarse, want := range map[bool]bool{false: true, true: false} {
		j := NewJump(1, 1)
		params, gradients := []float32{0}, []round.Gradient{{Client: "a", Coarse: coarse}}
		j.Examine(0, gradients, whole, params, []float64{1}, []Finding{{Norm: 1}})
		if proved := j.Examine(0, gradients, whole, params, []float64{1.004}, []Finding{{Norm: 1.004}}); (proved > 0) != want {
			t.Errorf("coarse %v: proved %v", coarse, proved)
		}
	}
}

func TestJumpAllowsForCompressionByWeight(t *testing.T) {
	params, findings := []float32{0}, make([]Finding, 2)
	gradients := []round.Gradient{{Client: "a", CodecError: 1}, {Client: "b"}}
	for first, want := range map[float64]bool{0.9: false, 0.5: true} {
		j, weight := NewJump(1, 1), func(i int) float64 { return []float64{first, 1 - first}[i] }
		j.Examine(0, gradients, weight, params, []float64{0.8}, findings)
		if proved := j.Examine(0, gradients, weight, params, []float64{-0.8}, findings); (proved > 0) != want {
			t.Errorf("weight %v: proved %v", first, proved)
		}
	}
}
