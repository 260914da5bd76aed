package robustgd_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

func TestDefaultQuorum(t *testing.T) {
	for _, c := range []struct{ clients, tolerate, minClients int }{{1, 0, 1}, {2, 0, 1}, {3, 1, 3}, {7, 1, 4}, {10, 2, 5}, {201, 40, 101}} {
		plan, err := model(4, c.clients).Resolve()
		if err != nil || plan.Round.Tolerate != c.tolerate || plan.Round.MinClients != c.minClients {
			t.Errorf("%+v: got %+v, %v", c, plan.Round, err)
		}
	}
}

func TestOnlyTheDefaultQuorumSparesFaultyClients(t *testing.T) {
	for fewest, changes := range map[int][]func(*robustgd.Settings){
		2: {func(*robustgd.Settings) {}, func(s *robustgd.Settings) { s.Aggregator = "mean" }, func(s *robustgd.Settings) { s.Clients = 4 }},
		3: {
			func(s *robustgd.Settings) { s.MinClients = new(3) },
			func(s *robustgd.Settings) { s.Aggregator = "median" },
			func(s *robustgd.Settings) { s.Clients = 6 },
			func(s *robustgd.Settings) { s.Clients, s.Tolerate = 5, new(2) },
		},
	} {
		for i, change := range changes {
			s := model(4, 3)
			change(&s)
			r := start(t, s)
			rows := r.honest()
			if r.Step(r.named(rows[:fewest-1]...)) == nil {
				t.Errorf("case %d takes fewer than %d gradients", i, fewest)
			}
			if r.step(rows[:fewest]...); r.Status().Steps != 1 {
				t.Errorf("case %d discards a step of %d gradients", i, fewest)
			}
		}
	}
}

func TestDefaultBudget(t *testing.T) {
	for _, c := range []struct {
		set  ledger.Settings
		want ledger.Plan
	}{
		{ledger.Settings{}, ledger.Plan{P: 1, Q: 2, Exponent: 0.5, Window: 1000, WarnAt: 0.8}},
		{ledger.Settings{Scale: new(3.0), P: new(2.0)}, ledger.Plan{P: 2, Q: 2, Scale: 3, Exponent: 0.25, WarnAt: 0.8}},
		{ledger.Settings{P: new(math.Inf(1)), Window: new(int64(0))}, ledger.Plan{P: math.Inf(1), Q: 2, WarnAt: 0.8}},
	} {
		if got, err := c.set.Resolve(); err != nil || got != c.want {
			t.Errorf("got %+v, %v, want %+v", got, err, c.want)
		}
	}
}

func TestMistakesNameTheirKey(t *testing.T) {
	type settings = robustgd.Settings
	nan, inf := math.NaN(), math.Inf(1)
	for _, c := range []struct {
		key     string
		mistake func(*settings)
	}{
		{"name", func(s *settings) { s.Name = "a.b" }},
		{"size", func(s *settings) { s.Size = 0 }},
		{"size", func(s *settings) { s.Size = 1<<28 + 1 }},
		{"clients", func(s *settings) { s.Clients = 4097 }},
		{"tolerate", func(s *settings) { s.Tolerate = new(-1) }},
		{"tolerate", func(s *settings) { s.Tolerate = new(5) }},
		{"tolerate", func(s *settings) { s.Tolerate = new(math.MaxInt) }},
		{"min_clients", func(s *settings) { s.MinClients = new(11) }},
		{"min_clients", func(s *settings) { s.MinClients = new(4) }},
		{"min_clients", func(s *settings) { s.MinClients, s.Aggregator = new(0), "mean" }},
		{"timeout", func(s *settings) { s.Timeout.Duration = -time.Second }},
		{"stall_after", func(s *settings) { s.StallAfter.Duration = -time.Second }},
		{"max_staleness", func(s *settings) { s.MaxStaleness = -1 }},
		{"aggregator", func(s *settings) { s.Aggregator = "best" }},
		{"aggregator", func(s *settings) { s.Aggregator = "bulyan" }},
		{"aggregator", func(s *settings) { s.Aggregator = "fltrust" }},
		{"reference", func(s *settings) { s.Reference = "the lab" }},
		{"max_gradient", func(s *settings) { s.MaxGradient = new(0.0) }},
		{"max_gradient", func(s *settings) { s.MaxGradient = &nan }},
		{"rounds", func(s *settings) { s.Rounds = -1 }},
		{"optimizer.step", func(s *settings) { s.Optimizer.Step = -1 }},
		{"budget.p", func(s *settings) { s.Budget.P = new(0.5) }},
		{"budget.q", func(s *settings) { s.Budget.Q = &nan }},
		{"budget.scale", func(s *settings) { s.Budget.Scale = &inf }},
		{"budget.scale", func(s *settings) { s.Budget.Scale = new(0.0) }},
		{"budget.exponent", func(s *settings) { s.Budget.Exponent = new(-0.1) }},
		{"budget.window", func(s *settings) { s.Budget.Window = new(int64(-1)) }},
		{"budget.warn_at", func(s *settings) { s.Budget.WarnAt = new(80.0) }},
		{"budget.on_exceeded", func(s *settings) { s.Budget.OnExceeded = "stop" }},
		{"budget.on_suspect", func(s *settings) { s.Budget.OnSuspect = "pause" }},
		{"budget.on_suspect", func(s *settings) { s.Budget.OnSuspect, s.Tolerate = "quarantine", new(0) }},
	} {
		s := model(4, 10)
		c.mistake(&s)
		_, err := s.Resolve()
		if e, ok := errors.AsType[*setting.Error](err); !ok || e.Key != c.key {
			t.Errorf("got %v, want an error for %s", err, c.key)
		}
	}
}

func TestProtectionIsPlainAboutWeakSettings(t *testing.T) {
	mean := model(4, 10)
	mean.Aggregator = "mean"
	for want, s := range map[string]robustgd.Settings{"2 bad of 10": model(4, 10), "Little protection": model(4, 1), "No protection": mean} {
		if got := start(t, s).Status().Protection; !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
