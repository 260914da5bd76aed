package round

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/robustgd/robustgd/refusal"
)

func (r *rig) announce(relay, names string) {
	r.t.Helper()
	if why := r.Expect(r.now, relay, strings.Fields(names)); why != nil {
		r.t.Fatal(why)
	}
}

func (r *rig) expectClosedWith(names string) {
	r.t.Helper()
	r.Tick(r.now)
	var held []string
	for _, g := range r.Gradients() {
		held = append(held, g.Client)
	}
	if !r.Closed() || !slices.Equal(held, strings.Fields(names)) {
		r.t.Fatalf("round %d holds %v (closed: %t), want it closed with %s", r.round, held, r.Closed(), names)
	}
	r.finish()
}

func TestARoundClosesWithExactlyItsCohort(t *testing.T) {
	r := newRig(t, Settings{Clients: 8, MinClients: 2, Timeout: time.Second})
	for _, cohort := range []string{"a b c", "a b c d e", "e a", "f g h"} {
		r.announce("relay", cohort)
		for name := range strings.FieldsSeq(cohort) {
			r.now += relayPatience / 2
			r.Tick(r.now)
			r.send(name)
		}
		r.expectClosedWith(cohort)
	}
}

func TestNoRoundWaitsForARevokedClientOfACohort(t *testing.T) {
	r := newRig(t, Settings{Clients: 8, MinClients: 2})
	r.announce("relay", "a b gone")
	r.send("a b")
	r.finish()
	r.announce("relay", "a b gone")
	r.send("a b")
	r.Forget("gone")
	r.expectClosedWith("a b")
}

func TestNoRoundWaitsForARefusedClientOfACohort(t *testing.T) {
	r := newRig(t, Settings{Clients: 8, MinClients: 2})
	r.Restrict(0, Gate{Quarantined: []string{"q"}})
	r.announce("relay", "a b nan q")
	r.send("a b")
	r.sendNaN("nan")
	r.expect(r.offer("q", 0, 0, 1), refusal.Quarantined)
	if r.Deadline() > r.now {
		t.Errorf("the next tick is due at %v", r.Deadline())
	}
	r.expectClosedWith("a b")
}

func TestACohortTakesThePlacesOfAnEarlierOneThatFellShort(t *testing.T) {
	r := newRig(t, Settings{Clients: 4, MinClients: 4})
	r.announce("relay", "a b c")
	r.send("a b c")
	r.announce("relay", "c d e")
	r.send("d e")
	r.expectClosedWith("a c d e")
}

func TestACohortLeavesOtherClientsAwaited(t *testing.T) {
	r := newRig(t, Settings{Clients: 8, MinClients: 2})
	for range 2 {
		r.Fetching(r.now, "direct", r.round, 1)
		r.announce("north", "a b")
		r.send("a b")
		r.announce("south", "c")
		r.send("direct c")
		r.expectClosedWith("a b direct c")
	}
}

func TestARoundOutlivesARelayThatStops(t *testing.T) {
	r := newRig(t, Settings{Clients: 8, MinClients: 2})
	r.announce("relay", "a b c")
	r.send("a b")
	r.Restrict(r.now, Gate{Paused: true})
	r.now += time.Hour
	r.Restrict(r.now, Gate{})
	r.expectWait(relayPatience)
}

func TestACohortCannotNameTheReference(t *testing.T) {
	r := newRig(t, Settings{Clients: 2, MinClients: 1, Reference: "root"})
	if why := r.Expect(0, "relay", []string{"a", "root"}); why == nil || why.Code != refusal.Malformed {
		t.Errorf("got %v", why)
	}
}
