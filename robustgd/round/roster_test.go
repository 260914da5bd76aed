package round

import (
	"fmt"
	"slices"
	"testing"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// stickAtRoundZero has a client name round 0 in each of the next rounds, twice, while another keeps them going.
func (r *rig) stickAtRoundZero(name string, rounds int) {
	r.t.Helper()
	for range rounds {
		r.send("quick")
		r.finish()
		r.expect(r.offer(name, 0, 0, 1), refusal.Stale)
		r.expect(r.offer(name, 0, 0, 1), refusal.Stale)
	}
}

func (r *rig) expectEvents(want ...alert.Event) {
	r.t.Helper()
	if got := r.events(); !slices.Equal(got, want) {
		r.t.Fatalf("alerts %v, want %v", got, want)
	}
}

func TestAClientThatAlwaysNamesOneRoundIsLeftOut(t *testing.T) {
	r := newRig(t, Settings{Clients: 1, MinClients: 1})
	r.stickAtRoundZero("stuck", staleRunToAlert-1)
	r.expectEvents()
	r.stickAtRoundZero("stuck", 1)
	r.expectEvents(alert.ClientLeftOut)
}

func TestOneSlowGradientIsLateOnlyOnce(t *testing.T) {
	r := newRig(t, Settings{Size: 100, Clients: 1, MinClients: 1})
	for offset := range 100 {
		r.send("quick")
		r.finish()
		r.expect(r.offer("slow", 0, offset, 1), refusal.Stale)
	}
	r.expectEvents()
}

func TestNewNamesPushOutNoTransferAndNoAlert(t *testing.T) {
	r := newRig(t, Settings{Size: 2, Clients: 1, MinClients: 1})
	for range staleRunToAlert {
		r.send("quick")
		r.finish()
		r.expect(r.offer("late", r.Round()-1, 0, 1), refusal.Stale)
	}
	r.expectEvents(alert.ClientLeftOut)
	r.expect(r.offer("newcomer", r.Round(), 0, 1), "")
	for i := range 2 * maxStrangers {
		r.Reject(fmt.Sprint("name", i), 0, refusal.New(refusal.Malformed, "rubbish"))
	}
	r.expect(r.offer("newcomer", r.Round(), 1, 2), "")
	if leftOut := r.Active()[alert.ClientLeftOut]; leftOut != 1 || r.Known() > maxStrangers+1 {
		t.Fatalf("%d are left out, and %d known", leftOut, r.Known())
	}
}
