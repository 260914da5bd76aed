package round

import (
	"strings"
	"testing"
	"time"

	"github.com/robustgd/robustgd/refusal"
)

var three = Settings{Size: 1, Clients: 3, Tolerate: 1, MinClients: 3, Spare: 1}

func (r *rig) sendNaN(names string) {
	for name := range strings.FieldsSeq(names) {
		r.Reject(name, 0, refusal.New(refusal.NonFinite, "value 0 is NaN"))
	}
}

func (r *rig) expectStall() {
	r.t.Helper()
	for end := r.now + 24*time.Hour; r.now < end && !r.Closed(); r.Tick(r.now) {
		r.now = max(r.now, r.Deadline())
	}
	if r.Closed() {
		r.t.Fatalf("round %d closed with %d gradients", r.round, len(r.Gradients()))
	}
}

func TestTwoOfThreeGoOnWhileTheThirdIsKnownToBeFaulty(t *testing.T) {
	r := newRig(t, three)
	r.send("a b")
	r.sendNaN("c")
	r.expectWait(shortestTimeout)
	r.send("a b") // c has crashed
	r.expectWait(0)

	restarted := &rig{Collector: NewCollector(three), t: t}
	restarted.Restore(r.State(2, 10), nil)
	restarted.Open(0, 2, Gate{})
	restarted.send("a b")
	restarted.expectWait(shortestTimeout)

	r.send("c a b")
	r.expectWait(0)
	r.send("a b")
	r.expectStall()
	r.Restrict(r.now, Gate{Quarantined: []string{"c"}})
	r.expectWait(0)
}

func TestNoFaultLetsALiarFaceOneHonestClient(t *testing.T) {
	for name, play := range map[string]func(r *rig){
		"invalid, then valid": func(r *rig) { r.sendNaN("c"); r.send("c a") },
		"valid, then invalid": func(r *rig) { r.send("c a"); r.sendNaN("c") },
		"a stray name":        func(r *rig) { r.sendNaN("stray"); r.send("c a") },
		"quarantined late":    func(r *rig) { r.send("c a"); r.Restrict(r.now, Gate{Quarantined: []string{"c"}}) },
		"two are faulty":      func(r *rig) { r.sendNaN("a"); r.sendNaN("b"); r.send("c") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, three)
			r.send("a b c")
			r.finish()
			play(r)
			r.expectStall()
		})
	}
}

func TestOverflowsCountOnlyIfTheOthersCannotCloseTheRound(t *testing.T) {
	for name, c := range map[string]struct {
		play func(r *rig)
		want int
	}{
		"enough have answered": {func(r *rig) { r.send("b c"); r.sendNaN("a") }, 0},
		"enough are awaited":   {func(r *rig) { r.sendNaN("a b") }, 0},
		"enough are announced": {func(r *rig) { _ = r.Expect(r.now, "relay", []string{"x", "y"}); r.sendNaN("a b c") }, 0},
		"too few are left":     {func(r *rig) { r.sendNaN("a b c") }, 3},
		"the others are gone":  {func(r *rig) { r.sendNaN("a b"); r.expectStall() }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Settings{Size: 1, Clients: 4, MinClients: 2})
			r.send("a b c d")
			r.finish()
			if c.play(r); r.Overflowed() != c.want {
				t.Errorf("got %d, want %d", r.Overflowed(), c.want)
			}
		})
	}
}
