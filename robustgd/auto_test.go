package robustgd_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/robustgd/robustgd/internal/sim/classify"
	"github.com/robustgd/robustgd/internal/sim/digits"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// school is a fleet of twenty that learns the digits.
type school struct {
	*rig
	train, test classify.Softmax
	shares      [][]int
}

func newSchool(t *testing.T, oneClass bool, rule string, before ...string) *school {
	train, test := digits.Load()
	s := &school{train: classify.Softmax{Data: train}, test: classify.Softmax{Data: test}}
	var err error
	if random := rand.New(rand.NewPCG(7, 7)); oneClass {
		s.shares, err = train.OneClass(20, random)
	} else {
		s.shares, err = train.Dirichlet(20, 0.5, random)
	}
	if err != nil {
		t.Fatal(err)
	}
	settings := model(s.train.Size(), 20)
	settings.Aggregator, settings.Before, settings.Optimizer.Step = rule, before, 0.5
	s.rig = start(t, settings)
	return s
}

// learn plays rounds whose gradients forge may change, and returns the accuracy in per cent.
func (s *school) learn(rounds int, forge func([]robustgd.Gradient)) float64 {
	batch := make([]int, 16)
	for range rounds {
		random, rows := rand.New(rand.NewPCG(8, s.Round())), make([][]float32, len(s.shares))
		gradients := s.named(rows...)
		for i, share := range s.shares {
			classify.Sample(batch, share, random)
			g := &gradients[i]
			g.Values = make([]float32, s.train.Size())
			g.Loss = float32(s.train.Gradient(g.Values, s.Params(), batch))
		}
		if forge != nil {
			forge(gradients)
		}
		s.send(gradients)
	}
	return 100 * s.test.Accuracy(s.Params())
}

func TestAutoCostsAnUnevenHonestFleetNothing(t *testing.T) {
	s := newSchool(t, true, "auto")
	got, mean, old := s.learn(200, nil), newSchool(t, true, "mean").learn(200, nil), newSchool(t, true, "trimmed-mean", "nnm").learn(200, nil)
	if got < mean-1 || old > mean-5 {
		t.Errorf("auto reaches %.1f %%, the mean %.1f %%, and nnm + trimmed-mean %.1f %%", got, mean, old)
	}
	s.expect(alert.ClientSuspect, 0)
	s.expect(alert.ClientIgnored, 0)
}

// In the fleets of three and four, one client learns more slowly than the rest. In those of ten, two resist the steps.
func TestAutoKeepsTheSlowLearnersOfASmallUnevenFleet(t *testing.T) {
	for _, c := range []struct {
		clients int
		seed    uint64
	}{{3, 0}, {3, 3}, {3, 104}, {4, 22}, {10, 55}, {10, 64}} {
		learn := func(rule string) float64 {
			s := newSchool(t, false, rule)
			shares, err := s.train.Data.Dirichlet(c.clients, 0.1, rand.New(rand.NewPCG(c.seed, 7)))
			if err != nil {
				t.Fatal(err)
			}
			s.settings.Clients, s.shares = c.clients, shares
			s.rig = start(t, s.settings)
			return s.learn(100, nil)
		}
		if got, mean := learn("auto"), learn("mean"); got < mean-2.5 {
			t.Errorf("%+v: auto reaches %.1f %%, and the mean %.1f %%", c, got, mean)
		}
	}
}

// The liars add a fixed direction to real gradients, so each looks honest in any one round.
func TestAutoRemembersASteadyPush(t *testing.T) {
	push := func(gradients []robustgd.Gradient) {
		random := rand.New(rand.NewPCG(9, 9))
		for j := range gradients[0].Values {
			by := 0.05 * float32(random.NormFloat64())
			for _, g := range gradients[:4] {
				g.Values[j] += by
			}
		}
	}
	s := newSchool(t, false, "auto")
	if got, peer := s.learn(200, push), newSchool(t, false, "trimmed-mean", "arc", "nnm").learn(200, push); got < peer || s.Shares()["c0"].Share > 0.025 {
		t.Errorf("auto reaches %.1f %% and gives a liar %.3f; arc + nnm + trimmed-mean reaches %.1f %%", got, s.Shares()["c0"].Share, peer)
	}
}

func TestAutoResumesToTheSameBits(t *testing.T) {
	churn := func(gradients []robustgd.Gradient) {
		round := gradients[0].Round
		gradients[0].Client, gradients[1].Round = fmt.Sprint("new", round/3), max(round, 1)-1
		for i := range gradients {
			gradients[i].Examples = uint32(1 + i*i)
		}
	}
	steady, restarted := newSchool(t, false, "auto"), newSchool(t, false, "auto")
	for _, s := range []*school{steady, restarted} {
		s.settings.MaxStaleness, s.settings.ClaimedWeights = 1, true
		s.restart()
	}
	steady.learn(45, churn)
	for range 9 {
		restarted.learn(5, churn)
		restarted.restart()
	}
	if !bytes.Equal(steady.encoded(), restarted.encoded()) {
		t.Error("the states differ")
	}
}

func TestARevokedNameIsNoLongerIgnored(t *testing.T) {
	s := newLoneSchool(t, "auto", 20, 8)
	s.learn(21, withoutLosses)
	s.expect(alert.ClientIgnored, 1)
	s.Forget("c0")
	s.shares[0] = s.shares[1]
	s.learn(10, func(gradients []robustgd.Gradient) { gradients[0].Client = "another" })
	if s.expect(alert.ClientCounted, 1); s.Shares()["c0"] != (robustgd.Share{}) || s.Active()[alert.ClientIgnored] != 0 {
		t.Errorf("the next holder of the name would inherit %+v", s.Shares()["c0"])
	}
}

// Each liar is honest about its images, and reads every digit as the next but one.
func TestAutoOutweighsWrongLabels(t *testing.T) {
	s := newSchool(t, false, "auto")
	for _, share := range s.shares[:4] {
		for _, i := range share {
			s.train.Data.Labels[i] = (s.train.Data.Labels[i] + 2) % 10
		}
	}
	s.learn(200, nil)
	var held float64
	for i := range 4 {
		held += s.Shares()[fmt.Sprint("c", i)].Share
	}
	if t.Log(held); held > 0.1 {
		t.Errorf("a fifth of the clients have wrong labels, and hold %.2f of the step", held)
	}
}

// The liars add to real gradients a pull that undoes what was learnt, and hide it behind a fixed useless direction.
func TestAutoWithstandsAPullTowardsAUselessLine(t *testing.T) {
	s := newSchool(t, false, "auto")
	if got := s.learn(300, s.pin(4, 0.9, 0.6)); got < 94 {
		t.Errorf("auto reaches %.1f %%", got)
	}
}
