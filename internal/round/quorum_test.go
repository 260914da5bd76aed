package round

import (
	"testing"
	"time"

	"github.com/robustgd/robustgd/refusal"
)

var three = Settings{Size: 1, Clients: 3, Tolerate: 1, MinClients: 3, Spare: 1}

func (r *rig) sendNaN(name string) {
	r.Reject(name, 0, refusal.New(refusal.NonFinite, "value 0 is NaN"))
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
