package robustgd_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/optim"
)

// eventful plays a round with a flipped client, and from time to time a loud one.
func (r *rig) eventful() {
	rows := r.honest()
	for j := range rows[0] {
		rows[0][j] = -rows[0][j]
	}
	if r.Round()%25 == 7 {
		rows[len(rows)-1][0] = 1e5
	}
	r.step(rows...)
}

func variants() map[string]robustgd.Settings {
	momentum, jump, quarantine, bucketing := model(300, 10), model(5, 5), model(30, 10), model(5, 10)
	momentum.Optimizer.Method, momentum.Aggregator = "ra-tmm", "centered-clipping"
	jump.Optimizer = optim.Settings{Smoothness: 2, Convexity: 1, Noise: new(0.0)}
	quarantine.Budget.OnSuspect, quarantine.MaxGradient = "quarantine", new(20.0)
	bucketing.Aggregator, bucketing.Before, bucketing.Seed = "median", []string{"bucketing"}, 7
	return map[string]robustgd.Settings{"stream": model(3, 1), "momentum": momentum, "jump": jump, "quarantine": quarantine, "bucketing": bucketing}
}

func TestRestartingEveryRoundChangesNoBit(t *testing.T) {
	for name, s := range variants() {
		t.Run(name, func(t *testing.T) {
			steady, stopped := start(t, s), start(t, s)
			stopped.settings.Seed++ // the saved one counts
			for range 130 {
				steady.eventful()
				stopped.eventful()
				if changes := stopped.restart(); len(changes) > 0 {
					t.Fatal(changes)
				}
			}
			if !bytes.Equal(steady.encoded(), stopped.encoded()) || !slices.Equal(steady.Params(), stopped.Params()) || steady.Status().Spent == 0 {
				t.Errorf("the states differ, or nothing was charged: %+v, %+v", steady.Status(), stopped.Status())
			}
		})
	}
}

func TestChangedSettingsKeepTheModel(t *testing.T) {
	r := start(t, model(4, 5))
	r.run(20, 1)
	trained, spent := slices.Clone(r.Model()), r.Status().Spent

	r.settings.Optimizer.Method, r.settings.Aggregator, r.settings.Clients = "agd", "median", 6
	if changes := r.restart(); len(changes) != 2 || r.Status().Spent != spent {
		t.Errorf("changes %q, status %+v", changes, r.Status())
	}
	r.settings.Budget.Q = new(1.0)
	if changes := r.restart(); len(changes) != 1 || r.Status().Spent != 0 {
		t.Errorf("changes %q, status %+v", changes, r.Status())
	}
	r.expect(alert.BudgetRecovered, 1)
	if !slices.Equal(r.Model(), trained) || r.Round() != 20 {
		t.Errorf("round %d, model %v, want %v", r.Round(), r.Model(), trained)
	}
	r.run(1)
	r.expect(alert.ClientCleared, 0)

	state, vectors := r.State()
	if _, _, err := robustgd.Restore(model(5, 5), state, vectors); err == nil || !strings.Contains(err.Error(), "4 values, but the config's has 5") {
		t.Errorf("another size gave %v", err)
	}
}

func TestStateLevelsOffUnderEverNewNames(t *testing.T) {
	r := start(t, model(4, 5))
	var early, late int
	for i := range 3000 {
		gradients := r.named(r.honest()...)
		for j := range gradients {
			gradients[j].Client = fmt.Sprint("n", 100_000+5*i+j)
		}
		gradients[0].Values[0] = 1e9
		r.send(gradients)
		r.NoteInvalid(fmt.Sprint("x", 100_000+i), 1+i%9, "malformed")
		if i%20 == 0 && i < 1000 {
			early = max(early, len(r.encoded()))
		} else if i%20 == 0 {
			late = max(late, len(r.encoded()))
		}
	}
	if suspects := len(r.raised(alert.ClientSuspect)); late > early*11/10 || suspects > 40 {
		t.Errorf("the state grew from %d to %d bytes, with %d alerts", early, late, suspects)
	}
}

func FuzzRestore(f *testing.F) {
	s := model(2, 5)
	s.Budget.OnSuspect = "quarantine"
	r := start(f, s)
	for range 12 {
		r.eventful()
	}
	f.Add(r.encoded())
	f.Fuzz(func(t *testing.T, data []byte) {
		var old saved
		if cbor.Unmarshal(data, &old) != nil {
			return
		}
		e, _, err := robustgd.Restore(s, old.State, old.Vectors)
		if err != nil {
			return
		}
		r := &rig{Engine: e, t: t, settings: s}
		r.Resume()
		for range 3 {
			r.eventful()
		}
		r.restart()
	})
}
