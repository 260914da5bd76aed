package round

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// rig drives a collector as the daemon does, on a clock of its own.
type rig struct {
	*Collector
	t   *testing.T
	now time.Duration
}

func newRig(t *testing.T, s Settings) *rig {
	s.Size = max(s.Size, 1)
	r := &rig{Collector: NewCollector(s), t: t}
	r.Open(0, 0, Gate{})
	return r
}

func (r *rig) offer(name string, round uint64, offset int, values ...float32) refusal.Code {
	out := r.Offer(r.now, Piece{Client: name, Round: round, Total: r.settings.Size, Offset: offset, Values: values, Loss: float32(math.NaN())})
	if out.Refusal == nil {
		return ""
	}
	return out.Refusal.Code
}

// send has each client answer the open round.
func (r *rig) send(names string) {
	r.t.Helper()
	for name := range strings.FieldsSeq(names) {
		r.expect(r.offer(name, r.round, 0, make([]float32, r.settings.Size)...), "")
	}
}

func (r *rig) expect(got, want refusal.Code) {
	r.t.Helper()
	if got != want {
		r.t.Fatalf("got the refusal %q, want %q", got, want)
	}
}

// finish lets time pass until the round closes, opens the next, and returns how long that took.
func (r *rig) finish() time.Duration {
	r.t.Helper()
	start := r.now
	for !r.Closed() {
		if r.now = max(r.now, r.Deadline()); r.now-start > 24*time.Hour {
			r.t.Fatal("the round does not close")
		}
		r.Tick(r.now)
	}
	r.Open(r.now, r.round+1, r.gate)
	return r.now - start
}

func (r *rig) expectWait(want time.Duration) {
	r.t.Helper()
	if got := r.finish(); got != want {
		r.t.Fatalf("round %d closed after %v, want %v", r.round-1, got, want)
	}
}

func (r *rig) waitingFor() (names []string) {
	for i := range r.Known() {
		if record := r.RecordAt(i); record.Missing {
			names = append(names, record.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (r *rig) events() (events []alert.Event) {
	for _, a := range r.TakeAlerts() {
		events = append(events, a.Event)
	}
	return events
}

func TestOnlyTheOpenRoundAndItsStalenessAreAccepted(t *testing.T) {
	r := newRig(t, Settings{Clients: 5, MinClients: 5, MaxStaleness: 2})
	r.Open(0, 8, Gate{})
	for round, want := range map[uint64]refusal.Code{5: refusal.Stale, 6: "", 8: "", 9: refusal.Future, math.MaxUint64: refusal.Future} {
		r.expect(r.offer(fmt.Sprint(round), round, 0, 1), want)
	}
}

func TestAClientCountsOnceAndItsRoundsMustRise(t *testing.T) {
	r := newRig(t, Settings{Clients: 2, MinClients: 2, MaxStaleness: 5})
	r.expect(r.offer("a", 0, 0, 1), "")
	r.expect(r.offer("a", 0, 0, 1), refusal.Duplicate)
	r.expect(r.offer("a", 0, 0, 9), refusal.Duplicate)
	r.send("b")
	if got := r.Gradients(); len(got) != 2 || got[0].Values[0] != 1 {
		t.Fatalf("the round holds %v", got)
	}
	r.expectWait(0)
	r.expect(r.offer("a", 0, 0, 1), refusal.Duplicate)
	r.expect(r.offer("c", 0, 0, 1), "")
}

func TestFramesJoinInOrder(t *testing.T) {
	r := newRig(t, Settings{Size: 4, Clients: 1, MinClients: 1})
	r.expect(r.offer("a", 0, 2, 3, 4), refusal.OutOfOrder)
	r.expect(r.offer("a", 0, 0, 9, 9, 9), "")
	r.expect(r.offer("a", 0, 0, 1), "") // starts again
	if out := r.Offer(0, Piece{Client: "a", Total: 4, Offset: 2, Values: []float32{3}}); out.Refusal.Code != refusal.OutOfOrder || out.Received != 1 {
		t.Fatalf("a gap gave %+v", out)
	}
	r.expect(r.offer("a", 0, 1, 2, 3, 4, 5), refusal.WrongSize)
	r.expect(r.offer("a", 0, 1, 2, 3, 4), refusal.OutOfOrder) // an invalid frame ends its gradient
	r.expect(r.offer("a", 0, 0, 1), "")
	r.expect(r.offer("a", 0, 1, 2, 3, 4), "")
	if got := r.Gradients()[0].Values; !r.Closed() || !slices.Equal(got, []float32{1, 2, 3, 4}) {
		t.Fatalf("the round holds %v", got)
	}
}

func TestAnyFrameMayClaimTheExamples(t *testing.T) {
	r := newRig(t, Settings{Size: 3, Clients: 1, MinClients: 1})
	for offset, examples := range []uint32{0, 500, 0} {
		r.Offer(0, Piece{Client: "a", Total: 3, Offset: offset, Values: []float32{1}, Examples: examples})
	}
	if got := r.Gradients()[0].Examples; got != 500 {
		t.Fatalf("the gradient claims %d examples", got)
	}
}

func TestAWrongGradientInManyFramesIsOneOffence(t *testing.T) {
	r := newRig(t, Settings{Size: 4, Clients: 1, MinClients: 1})
	for offset := range 5 {
		out := r.Offer(0, Piece{Client: "a", Total: 5, Offset: offset, Values: []float32{1}})
		if out.Refusal.Message != "the gradient has 5 values, but the model has 4" || out.Offence != (offset == 0) {
			t.Fatalf("frame %d gave %+v", offset, out)
		}
	}
}

func TestUnfinishedGradientsAreBoundedAndEvicted(t *testing.T) {
	r := newRig(t, Settings{Size: 2, Clients: 3, Tolerate: 1, MinClients: 3})
	for i := range 5 {
		r.now = time.Duration(i) * time.Second
		r.expect(r.offer(fmt.Sprint("dead", i), 0, 0, 1), "")
	}
	r.expect(r.offer("late", 0, 0, 1), refusal.Busy)
	r.now = shortestTimeout
	r.expect(r.offer("late", 0, 0, 1), "")
	r.expect(r.offer("dead0", 0, 1, 1), refusal.OutOfOrder)
	r.send("a b c") // whole gradients need no room
	r.expectWait(0)
}

func TestATransferOutlivesARoundOnlyWithinStaleness(t *testing.T) {
	r := newRig(t, Settings{Size: 3, Clients: 1, MinClients: 1, MaxStaleness: 1})
	r.expect(r.offer("slow", 0, 0, 1), "")
	r.send("a")
	r.expectWait(0)
	r.expect(r.offer("slow", 0, 1, 2), "")
	r.send("a")
	r.expectWait(0)
	r.expect(r.offer("slow", 0, 2, 3), refusal.Stale)
	if n := len(r.slots.transfers); n != 0 {
		t.Fatalf("%d transfers still hold a slot", n)
	}
}

func TestTheGateRefusesAndAPauseKeepsTheRound(t *testing.T) {
	r := newRig(t, Settings{Clients: 4, MinClients: 2})
	r.send("a b")
	r.Restrict(0, Gate{Paused: true})
	r.expect(r.offer("c", 0, 0, 1), refusal.Paused)
	if r.Deadline() != Never {
		t.Fatal("a paused round has a deadline")
	}
	r.Restrict(time.Hour, Gate{Quarantined: []string{"d"}})
	r.now = time.Hour
	r.expect(r.offer("d", 0, 0, 1), refusal.Quarantined)
	r.send("c")
	r.expectWait(0)
	r.Restrict(r.now, Gate{Finished: true})
	r.expect(r.offer("a", 1, 0, 1), refusal.Finished)
}

func TestAGradientWithoutItsLossIsRefusedWhereNeeded(t *testing.T) {
	r := newRig(t, Settings{Clients: 1, MinClients: 1, NeedsLoss: true})
	r.expect(r.offer("a", 0, 0, 1), refusal.Malformed)
	if out := r.Offer(0, Piece{Client: "a", Total: 1, Values: []float32{1}, Loss: 0.5}); out.Refusal != nil || r.Gradients()[0].Loss != 0.5 {
		t.Fatalf("got %+v", out)
	}
}

func TestASnapshotCountsAGradientOnlyAfterItsStep(t *testing.T) {
	s := Settings{Clients: 2, MinClients: 2, MaxStaleness: 3}
	r := newRig(t, s)
	r.send("a b")
	for engineRound, want := range []refusal.Code{"", refusal.Duplicate} {
		restarted := newRig(t, s)
		restarted.Restore(r.State(uint64(engineRound), 0), nil)
		restarted.Open(0, uint64(engineRound), Gate{})
		restarted.expect(restarted.offer("a", 0, 0, 1), want)
	}
}

func TestEverNewNamesLevelOff(t *testing.T) {
	r := newRig(t, Settings{Clients: 1, MinClients: 1})
	r.send("regular")
	r.finish()
	for i := range 2 * maxStrangers {
		r.expect(r.offer(fmt.Sprint("junk", i), 0, 0, 1), refusal.Stale)
	}
	if r.Known() != maxStrangers+1 || len(r.awaited) > r.Known() || r.roster.byName["regular"] == nil {
		t.Fatalf("%d known, %d awaited", r.Known(), len(r.awaited))
	}
	for i := range MaxKnownClients + 1000 {
		r.send(fmt.Sprint("c", i))
		r.finish()
	}
	if saved := len(r.State(r.round, 100).Clients); r.Known() > MaxKnownClients || saved > 200 || len(r.slots.free) > 1 {
		t.Fatalf("%d known, %d saved, %d slots", r.Known(), saved, len(r.slots.free))
	}
}

func TestARoundAllocatesNothing(t *testing.T) {
	r := newRig(t, Settings{Size: 8, Clients: 3, MinClients: 3})
	values := make([]float32, 8)
	if n := testing.AllocsPerRun(100, func() {
		for _, name := range []string{"a", "b", "c"} {
			r.Offer(0, Piece{Client: name, AnyRound: true, Total: 8, Values: values})
		}
		r.Open(0, r.round+1, Gate{})
	}); n != 0 {
		t.Fatalf("%v allocations a round", n)
	}
}
