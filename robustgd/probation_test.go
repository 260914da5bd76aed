package robustgd_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// newLoneSchool gives the digits from firstRare on to the first client alone, and the others to the rest alike.
func newLoneSchool(t *testing.T, rule string, clients, firstRare int) *school {
	s := newSchool(t, false, rule)
	s.settings.Clients, s.shares = clients, make([][]int, clients)
	s.rig = start(t, s.settings)
	for i, label := range s.train.Data.Labels {
		owner := 0
		if label < firstRare {
			owner = 1 + i%(clients-1)
		}
		s.shares[owner] = append(s.shares[owner], i)
	}
	return s
}

func withoutLosses(gradients []robustgd.Gradient) {
	for i := range gradients {
		gradients[i].Loss = float32(math.NaN())
	}
}

func TestALoneSiteIsLearntAndNamedOnce(t *testing.T) {
	for _, clients := range []int{3, 6, 20} {
		s := newLoneSchool(t, "auto", clients, 8)
		if got, mean := s.learn(400, nil), newLoneSchool(t, "mean", clients, 8).learn(400, nil); got < mean-2.5 {
			t.Errorf("%d clients: auto reaches %.1f %%, and the mean %.1f %%", clients, got, mean)
		}
		if s.expect(alert.ClientUnusual, 1); len(s.alerts) > 1 || s.alerts[0].Client != "c0" {
			t.Errorf("%d clients: got %+v", clients, s.alerts)
		}
	}
}

// pin has the first clients add a pull of the given length, along the parameters and junk times a fixed random direction.
func (s *school) pin(liars int, junk, length float32) func([]robustgd.Gradient) {
	random, useless, pull := rand.New(rand.NewPCG(9, 9)), make([]float32, s.train.Size()), make([]float32, s.train.Size())
	for j := range useless {
		useless[j] = float32(random.NormFloat64() / math.Sqrt(float64(len(useless))))
	}
	return func(gradients []robustgd.Gradient) {
		simd.Scale(pull, s.Params(), 1/max(simd.Norm(s.Params()), 1e-9))
		f32.AddScaled(pull, junk, useless)
		for _, g := range gradients[:liars] {
			f32.AddScaled(g.Values, length/float32(simd.Norm(pull)), pull)
		}
	}
}

func TestALiarsProbationEnds(t *testing.T) {
	for _, c := range []struct{ junk, length float32 }{{2, 2}, {5, 2}} {
		s := newLoneSchool(t, "auto", 6, 10)
		s.shares[0] = s.shares[1]
		pin, most := s.pin(1, c.junk, c.length), 0.0
		got := s.learn(300, func(gradients []robustgd.Gradient) {
			pin(gradients)
			most = max(most, s.Shares()["c0"].Share)
		})
		if share := s.Shares()["c0"].Share; got < 90 || most < 0.1 || share > 0.01 {
			t.Errorf("%+v: the accuracy is %.1f %%, and the liar's share went from %.2f to %.2f", c, got, most, share)
		}
		s.expect(alert.ClientUnusual, 1)
	}
}

func TestOnlyAClientThatDiffersFromTheStartGetsProbation(t *testing.T) {
	s := newLoneSchool(t, "auto", 6, 8)
	rare := s.shares[0]
	s.shares[0] = s.shares[1]
	s.learn(60, nil)
	s.shares[0] = rare
	if s.learn(100, nil); s.Shares()["c0"].Share > 0.03 {
		t.Errorf("a client that changed late has the share %.2f", s.Shares()["c0"].Share)
	}
	s.Forget("c0")
	if s.learn(100, nil); s.Shares()["c0"].Share < 0.1 {
		t.Errorf("enrolled anew, it has the share %.2f", s.Shares()["c0"].Share)
	}
}

func TestAProbationResumesToTheSameBits(t *testing.T) {
	steady, restarted := newLoneSchool(t, "auto", 6, 8), newLoneSchool(t, "auto", 6, 8)
	steady.learn(140, nil)
	for range 14 {
		restarted.learn(10, nil)
		restarted.restart()
	}
	if restarted.expect(alert.ClientUnusual, 1); !bytes.Equal(steady.encoded(), restarted.encoded()) || steady.Shares()["c0"].Share < 0.1 {
		t.Errorf("the states differ, or no probation ran: %+v", steady.Shares())
	}
}

// Only the lone client reports a loss, and it could report what it likes.
func TestWithoutTheOthersLossesALoneSiteIsNamedWithARemedyThatWorks(t *testing.T) {
	s := newLoneSchool(t, "auto", 20, 8)
	quiet := func(gradients []robustgd.Gradient) {
		withoutLosses(gradients)
		gradients[0].Loss = 1 / float32(1+s.Round())
	}
	without := s.learn(100, quiet)
	if a := s.expect(alert.ClientIgnored, 1)[0]; a.Client != "c0" || a.Round > 20 {
		t.Errorf("got %+v", a)
	}
	for _, a := range s.alerts {
		if slices.Contains(a.Remedies, alert.Revoke) || !strings.Contains(a.Action, "a third of the model's weights") {
			t.Errorf("the advice is wrong: %+v", a)
		}
	}
	s.settings.Weights = map[string]float64{"c0": 10, "c1": 1}
	s.restart()
	if with := s.learn(100, quiet); with < without+8 {
		t.Errorf("the weights take it from %.1f to %.1f %%", without, with)
	}
}

// expectProbation plays rounds, and then checks whether the first client is on probation.
func (s *school) expectProbation(rounds int, forge func([]robustgd.Gradient), want bool) {
	s.t.Helper()
	s.learn(rounds, forge)
	s.restart()
	if state, _ := s.State(); (state.History.Records[0].Benefit > 0) != want {
		s.t.Fatalf("round %d: got %+v", s.Round(), state.History.Records[0].Probation)
	}
}

func TestProbationRestsWhenTheOthersLossRises(t *testing.T) {
	s := newLoneSchool(t, "auto", 6, 8)
	suffering := func(gradients []robustgd.Gradient) {
		for i := range gradients {
			gradients[i].Loss += 0.4
		}
	}
	s.expectProbation(150, nil, true)
	s.expectProbation(20, suffering, false)
	s.expectProbation(120, nil, false)
	s.expectProbation(80, nil, true)
}

func TestAProbationEndsWhenItsClientStaysAway(t *testing.T) {
	s := newLoneSchool(t, "auto", 6, 8)
	s.expectProbation(150, nil, true)
	s.shares[0] = s.shares[1]
	s.expectProbation(110, func(gradients []robustgd.Gradient) { gradients[0].Client = "stand-in" }, false)
}

// Two losses of three are too few to follow, so the third client could otherwise switch its own probation's test off.
func TestProbationStopsWhileTheLossCannotBeFollowed(t *testing.T) {
	s := newLoneSchool(t, "auto", 3, 8)
	silent := func(gradients []robustgd.Gradient) { withoutLosses(gradients[:1]) }
	s.expectProbation(150, nil, true)
	s.expectProbation(4, silent, false)
	s.expectProbation(8, nil, true)
}

func TestASuspectIsNotSaidToBeOnProbation(t *testing.T) {
	s := newLoneSchool(t, "auto", 6, 8)
	s.learn(20, func([]robustgd.Gradient) { s.NoteInvalid("c0", 10, "wrong_size") })
	s.expect(alert.ClientSuspect, 1)
	s.expect(alert.ClientUnusual, 0)
	s.learn(200, nil)
	s.expect(alert.ClientUnusual, 1)
}
