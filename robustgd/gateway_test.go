package robustgd_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/optim"
)

func devicesWithALiar(number uint64) (gradients []robustgd.Gradient) {
	for i, x := range []float32{1, 1.25, 0.75, 1.5, 1e6} {
		gradients = append(gradients, robustgd.Gradient{Client: string(rune('a' + i)), Round: number, Values: []float32{x, -x}, Loss: 1})
	}
	return gradients
}

func TestAGatewayAnswersWithWhatAPlainEngineApplies(t *testing.T) {
	plain, plainErr := robustgd.New(robustgd.Settings{Size: 2, Clients: 5, Optimizer: optim.Settings{Step: 1}}, nil)
	gateway, err := robustgd.NewGateway(robustgd.Settings{Size: 2, Clients: 5})
	if err := errors.Join(plainErr, err); err != nil {
		t.Fatal(err)
	}
	if err := gateway.Step(devicesWithALiar(0)); !errors.Is(err, robustgd.ErrNoParams) {
		t.Fatalf("a step before any parameters: %v", err)
	}
	_, err = gateway.Follow(40, []float32{0, 0}, false)
	if err := errors.Join(err, plain.Step(devicesWithALiar(0)), gateway.Step(devicesWithALiar(40))); err != nil {
		t.Fatal(err)
	}
	if want := []float32{-plain.Params()[0], -plain.Params()[1]}; !slices.Equal(gateway.Aggregate(), want) {
		t.Errorf("the aggregate is %v, want %v", gateway.Aggregate(), want)
	}
	if s := gateway.Status(); s.Round != 40 || s.Spent == 0 || s.Spent != plain.Status().Spent || !math.IsNaN(s.StepSize) || gateway.Params()[0] != 0 {
		t.Errorf("status %+v", s)
	}
	if gateway.Step(devicesWithALiar(40)) == nil {
		t.Error("a round was charged twice")
	}

	for _, c := range []struct {
		number uint64
		first  float32
		want   round.Move
	}{{40, 0, round.Stay}, {40, 1, round.Afresh}, {45, 1, round.Onward}, {3, 1, round.Afresh}} {
		move, err := gateway.Follow(c.number, []float32{c.first, 0}, false)
		if err != nil || move != c.want || (gateway.Aggregate() != nil) != (move == round.Stay) {
			t.Errorf("%+v: move %v, aggregate %v, error %v", c, move, gateway.Aggregate(), err)
		}
	}
}

func TestAGatewaysDiscardedStepAnswersWithZeros(t *testing.T) {
	gateway, err := robustgd.NewGateway(robustgd.Settings{Size: 2, Clients: 5, Aggregator: "fltrust", Reference: "absent"})
	if err != nil {
		t.Fatal(err)
	}
	_, err = gateway.Follow(0, []float32{1, 2}, false)
	if err := errors.Join(err, gateway.Step(devicesWithALiar(0))); err != nil || !slices.Equal(gateway.Aggregate(), []float32{0, 0}) {
		t.Fatalf("aggregate %v, error %v", gateway.Aggregate(), err)
	}
}

func TestSettingsThatAGatewayRefuses(t *testing.T) {
	for key, s := range map[string]robustgd.Settings{
		"optimizer":   {Clients: 5, Optimizer: optim.Settings{Step: 1}},
		"rounds":      {Clients: 5, Rounds: 10},
		"aggregator":  {Clients: 5, Aggregator: "krum"},
		"clients":     {Clients: 1},
		"min_clients": {Clients: 2, MinClients: new(1)},
	} {
		s.Size, s.Gateway = 2, true
		_, err := s.Resolve()
		if blamed, ok := errors.AsType[*setting.Error](err); !ok || blamed.Key != key {
			t.Errorf("%s: %v", key, err)
		}
	}
	if plan, err := (robustgd.Settings{Size: 2, Clients: 2, Gateway: true}).Resolve(); err != nil || plan.Round.MinClients != 2 {
		t.Errorf("by default %d gradients may go up unmixed; error %v", plan.Round.MinClients, err)
	}
}
