package round

import (
	"fmt"
	"slices"
	"testing"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// stickAtRoundZero has the client "stuck" name round 0 in each of the next rounds, twice, while another keeps them going.
func (r *rig) stickAtRoundZero(rounds int) {
	r.t.Helper()
	for range rounds {
		r.send("quick")
		r.finish()
		r.expect(r.offer("stuck", 0, 0, 1), refusal.Stale)
		r.expect(r.offer("stuck", 0, 0, 1), refusal.Stale)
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
	r.stickAtRoundZero(2)
	r.expectEvents()
	r.stickAtRoundZero(1)
	r.expectEvents(alert.ClientIgnored)
	if r.Warning("stuck") == "" || r.Warning("quick") != "" {
		t.Fatalf("the warnings are %q and %q", r.Warning("stuck"), r.Warning("quick"))
	}
	r.stickAtRoundZero(lossesToLeftOut - 4)
	r.expectEvents()
	r.stickAtRoundZero(1)
	r.expectEvents(alert.ClientLeftOut)
}

func TestAClientThatIsAlwaysStaleIsReportedOnce(t *testing.T) {
	r := newRig(t, Settings{Clients: 1, MinClients: 1})
	play := func(rounds int, stale bool) {
		for range rounds {
			r.send(map[bool]string{true: "quick", false: "slow"}[stale])
			if r.finish(); stale {
				r.expect(r.offer("slow", r.round-1, 0, 1), refusal.Stale)
			}
		}
	}
	play(40, true)
	r.expectEvents(alert.ClientIgnored, alert.ClientLeftOut)
	play(3, false)
	r.expectEvents(alert.ClientCounted, alert.ClientIncluded)
	play(11, true) // the next alert waits longer, so that it does not flap
	r.expectEvents()
	play(1, true)
	r.expectEvents(alert.ClientIgnored, alert.ClientLeftOut)
}

func TestManyIgnoredClientsShareAnAlertThroughARestart(t *testing.T) {
	s := Settings{Size: 1, Clients: 1, MinClients: 1}
	before := newRig(t, s)
	for range roundsToIgnored {
		before.send("quick")
		before.finish()
		for i := range 50 {
			before.expect(before.offer(fmt.Sprint("slow", i), before.round-1, 0, 1), refusal.Stale)
		}
	}
	before.expectEvents(slices.Repeat([]alert.Event{alert.ClientIgnored}, maxNamed+1)...)

	r := &rig{Collector: NewCollector(s), t: t}
	r.Restore(before.State(before.round, 0), nil)
	for i := range 50 {
		if active := r.Active()[alert.ClientIgnored]; active != 50-i || !r.Release(fmt.Sprint("slow", i)) {
			t.Fatalf("%d are ignored after %d releases", active, i)
		}
	}
	r.expectEvents(slices.Repeat([]alert.Event{alert.ClientCounted}, maxNamed+1)...)
}

func TestADownloadThatNeverEndsInTimeIsReported(t *testing.T) {
	r := newRig(t, Settings{Size: 100, Clients: 1, MinClients: 1})
	for round := range uint64(roundsToIgnored) {
		r.Fetching(r.now, "slow", round, 10)
		r.send("quick")
		r.finish()
		r.Fetching(r.now, "slow", round, 20)
	}
	r.expectEvents(alert.ClientIgnored)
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
	for range lossesToLeftOut {
		r.send("quick")
		r.finish()
		r.expect(r.offer("late", r.round-1, 0, 1), refusal.Stale)
	}
	r.expectEvents(alert.ClientIgnored, alert.ClientLeftOut)
	r.expect(r.offer("newcomer", r.round, 0, 1), "")
	for i := range 2 * maxStrangers {
		r.Reject(fmt.Sprint("name", i), 0, refusal.New(refusal.Malformed, "rubbish"))
	}
	r.expect(r.offer("newcomer", r.round, 1, 2), "")
	if leftOut := r.Active()[alert.ClientLeftOut]; leftOut != 1 || r.Known() > maxStrangers+1 {
		t.Fatalf("%d are left out, and %d known", leftOut, r.Known())
	}
}
