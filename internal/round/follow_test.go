package round

import (
	"testing"
	"time"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// newGatewayRig has had round 0 from a, b and c, and rests.
func newGatewayRig(t *testing.T, s Settings) *rig {
	s.Clients, s.MinClients = 3, 2
	r := newRig(t, s)
	r.send("a b c")
	r.Rest(3)
	return r
}

func (r *rig) follow(round uint64) { r.Follow(r.now, round, Onward, Gate{}) }

func TestARestingRoundTakesNothingAndExpectsLatecomers(t *testing.T) {
	r := newGatewayRig(t, Settings{})
	r.expect(r.offer("a", 0, 0, 1), refusal.Duplicate)
	r.expect(r.offer("d", 0, 0, 1), refusal.Busy)
	if r.Closed() || r.Deadline() != Never || !r.Holds("a") || r.Holds("d") || r.Progress(r.now).Have != 3 {
		t.Fatalf("the round does not rest: %+v", r.Progress(r.now))
	}
	r.follow(7)
	if got := r.waitingFor(); len(got) != 4 {
		t.Fatalf("round 7 waits for %v", got)
	}
}

func TestAfterAnUpstreamGoesBackNoDeviceIsADuplicate(t *testing.T) {
	r := newGatewayRig(t, Settings{})
	r.follow(9)
	r.send("a b c")
	r.Rest(3)
	r.Follow(r.now, 4, Afresh, Gate{Oldest: 4})
	r.send("a")
	r.Follow(r.now, 4, Afresh, Gate{Oldest: 4})
	r.send("a b c")
}

func TestAnOvertakenRoundKeepsWhatMaxStalenessAllows(t *testing.T) {
	r := newGatewayRig(t, Settings{MaxStaleness: 2})
	r.follow(1)
	r.send("a")
	if r.follow(3); !r.Holds("a") {
		t.Fatal("a gradient of two rounds ago was let go")
	}
	r.follow(4)
	r.send("a b c")
	for i := range r.Known() {
		record := r.RecordAt(i)
		name := record.Name
		if record.Accepted != 2 {
			t.Errorf("%s has %d accepted, though one gradient was never used", name, record.Accepted)
		}
	}
}

func TestHurry(t *testing.T) {
	r := newGatewayRig(t, Settings{})
	r.follow(1)
	r.send("a b")
	if r.Hurry(r.now, r.now); !r.Closed() {
		t.Fatal("a late round with min_clients stays open")
	}
	r.Rest(2)

	r.follow(2)
	if wait := r.Hurry(r.now, r.now) - r.now; wait != shortestTimeout {
		t.Fatalf("it waits %v for clients that were quick", wait)
	}
	r.follow(3)
	if wait := r.Hurry(r.now, r.now) - r.now; wait != 0 {
		t.Fatalf("it waits %v, with nobody expected", wait)
	}

	r.follow(4)
	r.now += 4 * time.Minute
	r.expect(r.offer("a", 3, 0, 1), refusal.Stale)
	if wait := r.Hurry(r.now, r.now) - r.now; wait != 5*time.Minute {
		t.Fatalf("it waits %v for a client that needs four minutes", wait)
	}
}

func TestALivelyUpstreamHidesNoStall(t *testing.T) {
	r := newGatewayRig(t, Settings{StallAfter: time.Minute})
	for round := range uint64(61) {
		r.follow(round + 1)
		r.Tick(r.now)
		r.now += time.Second
	}
	if alerts := r.TakeAlerts(); len(alerts) != 1 || alerts[0].Event != alert.RoundStalled {
		t.Fatalf("got %+v", alerts)
	}
}
