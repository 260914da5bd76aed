package design_test

import (
	"errors"
	"fmt"
	"log"
	"math"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/bound"
	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/pnorm"
	"github.com/robustgd/robustgd/robustgd/design"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

func ExampleQuestion_Answer() {
	answer, err := design.Question{
		Optimizer: optim.Settings{Method: optim.RAAGD, Smoothness: 105, Convexity: 6, Noise: new(1.0)},
		Size:      10, TargetEVaR: new(0.3),
	}.Answer()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("slack %.2f keeps the EV@R at %.2f\n", *answer.Slack, *answer.EVaR)
	// Output: slack 1.44 keeps the EV@R at 0.30
}

func problem() optim.Settings { return optim.Settings{Smoothness: 105, Convexity: 6} }

func TestThePastedConfigRunsTheDesignAndMeetsItsTarget(t *testing.T) {
	for name, change := range map[string]func(*design.Question){
		"default": func(*design.Question) {},
		"risk":    func(q *design.Question) { q.Optimizer.Noise, q.TargetEVaR = new(1e-3), new(1e-7) },
		"advgd": func(q *design.Question) {
			q.Optimizer.Method, q.Optimizer.Hold, q.Optimizer.Omega = optim.AdvGD, 20, new(3.0)
		},
		"switch": func(q *design.Question) { q.Optimizer.SwitchAt, q.Budget.P = 990, new(2.0) },
		"agd": func(q *design.Question) {
			q.Optimizer.Method, q.Budget = optim.AGD, ledger.Settings{P: new(math.Inf(1)), Q: new(4.0)}
		},
		"published": func(q *design.Question) { q.Published = true },
	} {
		q := design.Question{Optimizer: problem(), Size: 10, StartGap: new(3.0), TargetGap: new(0.01), Rounds: 1000}
		change(&q)
		answer, err := q.Answer()
		if err != nil {
			t.Fatal(name, err)
		}
		parsed, err := config.Parse("robustgd.toml", []byte("[model.m]\nsize = 10\nclients = 1\n"+strings.ReplaceAll(answer.Config, "NAME", "m")))
		if err != nil {
			t.Fatal(name, err)
		}
		plan := parsed.Models[0].Plan
		p := bound.Problem{Size: 10, P: plan.Budget.P, ToEuclidean: pnorm.ToEuclidean(10, plan.Budget.Q)}
		if plan.Optimizer.Noise != nil {
			p.Sigma = *plan.Optimizer.Noise
		}
		course, err := bound.Follow(plan.Optimizer, p)
		if err != nil {
			t.Fatal(name, err)
		}
		budget := func(n uint64) float64 { return plan.Budget.Scale * plan.Budget.Growth(n) }
		gap := course.Ahead(3, 1000, budget(uint64(q.Optimizer.SwitchAt))).Gap(course.Problem, budget(1000))
		if plan.Optimizer.Method.(optim.Linear).At(1) != answer.Momentum || gap > 0.01*(1+1e-9) || gap < 0.01*(1-1e-9) {
			t.Errorf("%s: the config runs %v to a gap of %v, but the answer was %+v", name, plan.Optimizer, gap, answer.Momentum)
		}
	}
}

func TestAnUnstableDesignHasNoFiniteRisk(t *testing.T) {
	answer, err := design.Question{Optimizer: optim.Settings{Method: optim.GD, Eta: new(3.0), Noise: new(1.0)}, Spectrum: []float64{1, 2}}.Answer()
	if err != nil {
		t.Fatal(err)
	}
	if e := answer.Exact; e.Stable || answer.Rate != 5 || !math.IsInf(min(*answer.EVaR, e.EVaR, e.EVaRBound, e.Entropic, e.Gain, e.Amplification), 1) {
		t.Errorf("got %+v and %+v", answer, e)
	}
}

func TestTradeoffsStopWhenAsked(t *testing.T) {
	answer, err := design.Question{Optimizer: problem()}.Answer()
	if err != nil {
		t.Fatal(err)
	}
	stop := errors.New("stop")
	if _, err := answer.Tradeoffs(func(float64) error { return stop }); !errors.Is(err, stop) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkAnswer(b *testing.B) {
	for _, published := range []bool{false, true} {
		b.Run(fmt.Sprint("published=", published), func(b *testing.B) {
			for b.Loop() {
				if _, err := (design.Question{Optimizer: problem(), Published: published}).Answer(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
