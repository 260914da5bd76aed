package robustgd_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/optim"
)

// sensors is a fleet with the settings of that preset. Each device predicts a temperature from 49 others and a constant,
// by least squares on one example a round.
type sensors struct {
	*rig
	random *rand.Rand
	// fault may change a device's inputs, and returns its target.
	fault func(device int, inputs []float32, target float32) float32
}

const sensorNoise = 3 // degrees, and so the least RMSE

func startSensors(t *testing.T, seed uint64) *sensors {
	s := robustgd.Settings{Size: 50, Clients: 200, Tolerate: new(20), MinClients: new(50), MaxStaleness: 1, Seed: seed}
	s.Optimizer = optim.Settings{Method: optim.GD, Step: 0.1}
	f := &sensors{rig: start(t, s), random: rand.New(rand.NewPCG(seed, 2))}
	f.run(100)
	return f
}

func (f *sensors) example() (inputs []float32, target float32) {
	inputs, target = make([]float32, 50), float32(15+sensorNoise*f.random.NormFloat64())
	for j := range inputs[1:] {
		inputs[j+1] = float32(f.random.NormFloat64())
		target += inputs[j+1] * float32(math.Sin(float64(j)))
	}
	inputs[0] = 1
	return inputs, target
}

func (f *sensors) run(rounds int) {
	for range rounds {
		rows := make([][]float32, f.settings.Clients)
		for i := range rows {
			inputs, target := f.example()
			if f.fault != nil {
				target = f.fault(i, inputs, target)
			}
			f32.Scale(inputs, inputs, float32(simd.Dot(f.Params(), inputs))-target)
			rows[i] = inputs
		}
		f.step(rows...)
	}
}

func (f *sensors) expectGoodModel() {
	f.t.Helper()
	var squares float64
	for range 1000 {
		inputs, target := f.example()
		squares += math.Pow(simd.Dot(f.Params(), inputs)-float64(target), 2) / 1000
	}
	if rmse := math.Sqrt(squares); !(rmse < 1.15*sensorNoise) {
		f.t.Errorf("the RMSE is %.3g", rmse)
	}
}

// expectSuspects checks that the suspects are exactly c0 to c(count-1), for a reason that begins as given.
func (r *rig) expectSuspects(count int, reason string) {
	r.t.Helper()
	verdicts := r.Verdicts()
	for i := range r.settings.Clients {
		if v := verdicts[fmt.Sprint("c", i)]; v.Suspect != (i < count) || v.Suspect && !strings.HasPrefix(v.Reason, reason) {
			r.t.Errorf("c%d, with %d at fault: %+v", i, count, v)
		}
	}
}

func (r *rig) expectAtMost(alerts int) {
	r.t.Helper()
	if r.alerts = append(r.alerts, r.TakeAlerts()...); len(r.alerts) > alerts {
		r.t.Errorf("%d alerts, want at most %d: %+v", len(r.alerts), alerts, r.alerts)
	}
}

// fahrenheit converts a target and, if asked, inputs that stand for 15 degrees plus 5 for each unit.
func fahrenheit(inputs []float32, target float32, inputsToo bool) float32 {
	for j := 1; inputsToo && j < len(inputs); j++ {
		inputs[j] = ((15+5*inputs[j])*1.8 + 32 - 15) / 5
	}
	return 1.8*target + 32
}

func TestAThirdOfTheFleetChangesItsUnits(t *testing.T) {
	for _, inputsToo := range []bool{true, false} {
		f := startSensors(t, 1)
		f.fault = func(device int, inputs []float32, target float32) float32 {
			if device >= 66 {
				return target
			}
			return fahrenheit(inputs, target, inputsToo)
		}
		f.run(2)
		f.restart()
		f.run(100)
		f.expectGoodModel()
		f.expectSuspects(66, "group")
		if a := f.expect(alert.ClientSuspect, 1)[0]; len(a.Clients) != 66 || *a.Count != 66 || !strings.Contains(a.Action, "not harmed") {
			t.Errorf("%+v", a)
		}
		f.expectAtMost(3)

		f.fault = nil
		f.run(40)
		f.expectSuspects(0, "")
		f.expectAtMost(5)
	}
}

func TestABadUpdateThatSpreadsSlowlyRaisesFewAlerts(t *testing.T) {
	for _, roundsEach := range []int{1, 5} {
		f := startSensors(t, 2)
		f.fault = func(device int, inputs []float32, target float32) float32 {
			if device >= min(66, int(f.Round()-100)/roundsEach) {
				return target
			}
			return fahrenheit(inputs, target, true)
		}
		f.run(66*roundsEach + 134)
		f.expectGoodModel()
		f.expectSuspects(66, "")
		f.expectAtMost(5) // the first device, two about the budget, the first of the group, and all the others
		named := map[string]bool{}
		for _, a := range f.raised(alert.ClientSuspect) {
			for _, client := range append(a.Clients, a.Client) {
				named[client] = true
			}
		}
		if delete(named, ""); len(named) != 66 {
			t.Errorf("with a device every %d rounds, the alerts name %d", roundsEach, len(named))
		}
	}
}

func TestAChangeOfTheWholeFleetIsLearnt(t *testing.T) {
	f := startSensors(t, 3)
	f.fault = func(_ int, inputs []float32, target float32) float32 { return fahrenheit(inputs, target, false) }
	f.run(100)
	if f.expectAtMost(0); math.Abs(f.Model()[0]-59) > 1 {
		t.Errorf("the constant is %v, want 59", f.Model()[0])
	}
}

func TestFrozenSensorsAreNamed(t *testing.T) {
	f := startSensors(t, 4)
	var last [3][]float32
	f.fault = func(device int, inputs []float32, target float32) float32 {
		if device >= len(last) {
			return target
		}
		if last[device] == nil {
			last[device] = append(slices.Clone(inputs), target)
		}
		copy(inputs, last[device])
		return last[device][len(inputs)]
	}
	f.run(20)
	f.expectSuspects(3, "frozen")
	f.run(100)
	f.expectGoodModel()
	f.expect(alert.ClientSuspect, 3)
	f.expect(alert.ClientCleared, 0)
}

func TestTheAdviceSaysWhetherTheModelWasHarmed(t *testing.T) {
	for rule, harmed := range map[string]bool{"auto": false, "median": false, "mean": true} {
		f := startSensors(t, 5)
		f.settings.Aggregator = rule
		f.restart()
		f.fault = func(device int, _ []float32, target float32) float32 {
			if device == 0 {
				return 2000
			}
			return target
		}
		f.run(300)
		alerts := f.raised(alert.BudgetExceeded)
		if len(alerts) == 0 || len(alerts) > 3 || !harmed && len(alerts) > 1 {
			t.Fatalf("%s: %+v", rule, alerts)
		}
		for _, a := range alerts {
			if *a.Harmed != harmed || slices.Contains(a.Remedies, alert.Rollback) != harmed {
				t.Errorf("%s: %+v", rule, a)
			}
		}
	}
}

func TestManyInvalidSendersAreOneIncident(t *testing.T) {
	for _, c := range []struct{ wakes, each, alerts int }{{8, 1, 1}, {1, 5, 4}} {
		r := start(t, model(5, 200))
		for range c.wakes {
			for i := range 66 {
				r.NoteInvalid(fmt.Sprint("c", i), c.each, "the gradient has 4 values, but the model has 5")
			}
			r.restart()
			r.send(r.named(r.honest()...)[66:])
		}
		r.expectSuspects(66, "invalid")
		named := 0
		for _, a := range r.expect(alert.ClientSuspect, c.alerts) {
			named += max(1, len(a.Clients))
		}
		if named != 66 {
			t.Errorf("the alerts name %d clients", named)
		}

		r.run(1, 100) // they do not hold up the news of a liar
		if a := r.expect(alert.ClientSuspect, c.alerts+1)[c.alerts]; a.Client != "c100" {
			t.Errorf("%+v", a)
		}
		r.run(19)
		r.expect(alert.ClientCleared, 1)
	}
}

func TestARevocationSettlesTheMatter(t *testing.T) {
	for rule, harmed := range map[string]bool{"auto": false, "mean": true} {
		s := model(20, 10)
		s.Aggregator, s.Budget.OnSuspect = rule, "quarantine"
		r := start(t, s)
		r.run(20)
		r.run(5, 4)
		if r.Forget("stranger") || !r.Forget("c4") || r.Forget("c4") {
			t.Errorf("%s: only c4 was known, and only once", rule)
		}
		r.restart()
		active := r.Active()
		if len(r.Verdicts()) > 0 || active[alert.ClientSuspect]+active[alert.ClientQuarantined] > 0 || (active[alert.BudgetExceeded] > 0) != harmed {
			t.Errorf("%s: verdicts %v, active %v", rule, r.Verdicts(), active)
		}
		r.run(1, 4) // the open round still held its last gradient
		r.run(50)
		r.expect(alert.ClientSuspect, 1)
		r.expect(alert.ClientCleared, 1)
		if len(r.Verdicts()) > 0 {
			t.Errorf("%s: the newcomer has inherited %v", rule, r.Verdicts())
		}
	}
}
