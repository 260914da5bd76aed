package robustgd_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/optim"
)

// rig is an engine under test, with every alert that it has raised.
type rig struct {
	*robustgd.Engine
	t        testing.TB
	settings robustgd.Settings
	alerts   []alert.Alert
}

func model(size, clients int) robustgd.Settings {
	return robustgd.Settings{Name: "m", Size: size, Clients: clients, Optimizer: optim.Settings{Step: 0.1}}
}

func start(t testing.TB, s robustgd.Settings) *rig {
	t.Helper()
	e, err := robustgd.New(s, nil)
	if err != nil {
		t.Fatal(err)
	}
	return &rig{Engine: e, t: t, settings: s}
}

// named gives rows to the clients c0, c1 and so on, for the open round.
func (r *rig) named(rows ...[]float32) []robustgd.Gradient {
	gradients := make([]robustgd.Gradient, len(rows))
	for i, row := range rows {
		gradients[i] = robustgd.Gradient{Client: fmt.Sprint("c", i), Values: row, Round: r.Round(), Loss: float32(math.NaN())}
	}
	return gradients
}

func (r *rig) send(gradients []robustgd.Gradient) {
	r.t.Helper()
	if err := r.Step(gradients); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) step(rows ...[]float32) {
	r.t.Helper()
	r.send(r.named(rows...))
}

// honest returns noisy gradients of ‖x − 1‖²/2. They depend on the round and the parameters alone.
func (r *rig) honest() [][]float32 {
	random := rand.New(rand.NewPCG(1, r.Round()))
	rows := make([][]float32, r.settings.Clients)
	for i := range rows {
		for _, x := range r.Params() {
			rows[i] = append(rows[i], x-1+0.3*float32(random.NormFloat64()))
		}
	}
	return rows
}

// run plays rounds in which the given clients scale their gradients by 10,000, until training pauses.
func (r *rig) run(rounds int, liars ...int) {
	r.t.Helper()
	for ; rounds > 0 && !r.Paused(); rounds-- {
		rows := r.honest()
		for _, i := range liars {
			for j := range rows[i] {
				rows[i][j] *= 1e4
			}
		}
		r.step(rows...)
	}
}

// raised returns the alerts of one event so far.
func (r *rig) raised(event alert.Event) []alert.Alert {
	r.alerts = append(r.alerts, r.TakeAlerts()...)
	return slices.DeleteFunc(slices.Clone(r.alerts), func(a alert.Alert) bool { return a.Event != event })
}

func (r *rig) expect(event alert.Event, times int) []alert.Alert {
	r.t.Helper()
	got := r.raised(event)
	if len(got) != times {
		r.t.Fatalf("%s was raised %d times, want %d; all alerts: %+v", event, len(got), times, r.alerts)
	}
	return got
}

type saved struct {
	State   robustgd.State
	Vectors map[string][]float64
}

// encoded is the engine's whole state, as bytes that are equal for equal states.
func (r *rig) encoded() []byte {
	r.t.Helper()
	mode, err := cbor.EncOptions{Sort: cbor.SortCanonical}.EncMode()
	if err != nil {
		r.t.Fatal(err)
	}
	state, vectors := r.State()
	data, err := mode.Marshal(saved{state, vectors})
	if err != nil {
		r.t.Fatal(err)
	}
	return data
}

// restart replaces the engine by one restored from its encoded state, under the rig's settings.
func (r *rig) restart() (changes []string) {
	r.t.Helper()
	r.alerts = append(r.alerts, r.TakeAlerts()...)
	var s saved
	err := cbor.Unmarshal(r.encoded(), &s)
	if err == nil {
		r.Engine, changes, err = robustgd.Restore(r.settings, s.State, s.Vectors)
	}
	if err != nil {
		r.t.Fatal(err)
	}
	return changes
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) <= 1e-6*math.Abs(want)) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
