package optim_test

import (
	"errors"
	"math"
	"reflect"
	"testing"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/setting"
)

func expectKey(t *testing.T, s optim.Settings, key string) {
	t.Helper()
	_, err := s.Resolve()
	if e, ok := errors.AsType[*setting.Error](err); !ok || e.Key != key {
		t.Errorf("%+v gave %v, want a complaint about %s", s, err, key)
	}
}

func TestNoKeyTakesANegativeOrNonFiniteNumber(t *testing.T) {
	for field := range reflect.TypeFor[optim.Settings]().Fields() {
		for _, method := range optim.Methods() {
			for _, bad := range []float64{-1, math.NaN(), math.Inf(1)} {
				s := optim.Settings{Method: method, Step: 0.1}
				switch target := reflect.ValueOf(&s).Elem().FieldByIndex(field.Index).Addr().Interface().(type) {
				case *float64:
					*target = bad
				case **float64:
					*target = &bad
				case *int64:
					*target = -1
				default:
					continue
				}
				expectKey(t, s, field.Tag.Get("toml"))
			}
		}
	}
}

func TestContradictionsNameTheirKey(t *testing.T) {
	half := new(0.5)
	for _, c := range []struct {
		key string
		s   optim.Settings
	}{
		{"method", optim.Settings{Method: "adamw", Step: 1}},
		{"step", optim.Settings{}},
		{"step", optim.Settings{Step: 1, Smoothness: 1, Convexity: 1}},
		{"convexity", optim.Settings{Smoothness: 1}},
		{"smoothness", optim.Settings{Convexity: 1}},
		{"convexity", optim.Settings{Smoothness: 1, Convexity: 2}},
		{"convexity", optim.Settings{Smoothness: 1, Convexity: 1e-16}},
		{"decay_after", optim.Settings{Smoothness: 1, Convexity: 1, DecayAfter: new(10.0)}},
		{"decay_after", optim.Settings{Step: 1, DecayAfter: new(1.0)}},
		{"omega", optim.Settings{Step: 1, Omega: half}},
		{"omega", optim.Settings{Method: optim.GD, Smoothness: 1, Convexity: 1, Omega: new(2.0)}},
		{"min_step", optim.Settings{Step: 0.1, MinStep: half}},
		{"hold", optim.Settings{Method: optim.RATMM, Step: 1, Hold: 5}},
		{"slack", optim.Settings{Step: 1, Slack: half}},
		{"switch_at", optim.Settings{Method: optim.AdvGD, Step: 1, SwitchAt: 5}},
		{"eta", optim.Settings{Method: optim.RAAGD, Step: 1, Eta: half}},
		{"beta", optim.Settings{Method: optim.GD, Step: 1, Beta: half}},
		{"beta", optim.Settings{Method: optim.TMM, Step: 1, Beta: new(1.0)}},
		{"gamma", optim.Settings{Method: optim.HeavyBall, Step: 1, Gamma: half}},
		{"gamma", optim.Settings{Method: optim.AGD, Step: 1, Beta: new(0.9), Gamma: half}},
		{"min_step", optim.Settings{Step: optim.Auto, MinStep: half}},
		{"beta1", optim.Settings{Method: optim.Adam, Beta1: half}},
		{"beta1", optim.Settings{Step: 1, Beta1: half}},
		{"smoothness", optim.Settings{Method: optim.Adam, Smoothness: 1, Convexity: 1}},
		{"step", optim.Settings{Method: optim.RATMM, Step: optim.Auto}},
		{"kl_radius", optim.Settings{Step: 1, KLRadius: half}},
		{"theta", optim.Settings{Method: optim.SAPD, Step: 1, Theta: half}},
		{"ridge", optim.Settings{Method: optim.SAPD, Step: 1, Ridge: new(1e-30)}},
		{"tail", optim.Settings{Step: 1, Tail: new(0.0)}},
		{"tail", optim.Settings{Step: 1, Tail: new(1.0)}},
		{"radius", optim.Settings{Step: 1, Radius: new(0.0)}},
		{"statistics", optim.Settings{Step: 1, Statistics: []optim.Statistic{{Length: 2}, {Offset: 1, Length: 1}}}},
	} {
		expectKey(t, c.s, c.key)
	}
}

func TestAStepSetsTheScheduleAndItsFloor(t *testing.T) {
	plan := resolve(t, optim.Settings{Step: 0.2})
	if plan.Declared || plan.StepSize(990) != 0.2 || math.Abs(plan.StepSize(2000)-0.1) > 1e-4 || plan.StepSize(1e6) != 0.02 {
		t.Errorf("got %+v", plan)
	}
}

func TestAdvGDStartsAtItsFirstStepAfterTheSwitch(t *testing.T) {
	s := optim.Settings{Smoothness: 10, Convexity: 1}
	alone := resolve(t, s)
	s.SwitchAt = 50
	at := func(p optim.Plan, k uint64) optim.Momentum { return p.Method.(optim.Linear).At(k) }
	if plan := resolve(t, s); plan.Name != optim.RATMM || at(plan, 50).Beta == 0 || at(plan, 51) != at(alone, 1) || at(plan, 150) != at(alone, 100) {
		t.Errorf("got %+v", plan)
	}
}
