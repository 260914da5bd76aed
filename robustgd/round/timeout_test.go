package round

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd/alert"
)

func TestAShortRoundNeverClosesAndRemindsEverMoreRarely(t *testing.T) {
	r := newRig(t, Settings{Clients: 5, MinClients: 5})
	r.send("a b c")
	var reminders []time.Duration
	for r.now < 2*time.Hour {
		if r.now = r.Deadline(); r.Tick(r.now) {
			reminders = append(reminders, r.now/time.Second)
		}
	}
	if want := []time.Duration{10, 30, 70, 150}; r.Closed() || !slices.Equal(reminders[:4], want) {
		t.Fatalf("closed %v, reminders after %d s", r.Closed(), reminders)
	}
	if p := r.Progress(r.now); p.Have != 3 || p.Need != 5 || !p.Waiting {
		t.Fatalf("progress %+v", p)
	}
	r.send("d e")
	if got := r.events(); !slices.Equal(got, []alert.Event{alert.RoundStalled, alert.RoundResumed}) {
		t.Fatalf("alerts %v", got)
	}
}

func TestWhenARoundStalls(t *testing.T) {
	for _, c := range []struct{ configured, typical, want time.Duration }{
		{0, 0, time.Hour}, {0, time.Second, 5 * time.Minute}, {0, 20 * time.Minute, 100 * time.Minute}, {time.Second, 0, time.Second},
	} {
		r := newRig(t, Settings{Clients: 1, MinClients: 1, StallAfter: c.configured})
		if r.now = c.typical; c.typical > 0 {
			r.send("a")
			r.finish()
		}
		for !r.HasAlerts() {
			r.now = r.Deadline()
			r.Tick(r.now)
		}
		if got := r.now - c.typical; got != c.want {
			t.Errorf("%+v: stalled after %v", c, got)
		}
	}
}

func TestTheFirstRoundAfterARestartNamesWhoIsMissing(t *testing.T) {
	s := Settings{Size: 1, Clients: 5, Tolerate: 1, MinClients: 3}
	before := newRig(t, s)
	before.send("a b c d e")
	before.expectWait(0)
	before.expect(before.offer("stranger", 9, 0, 1), refusal.Future)

	r := &rig{Collector: NewCollector(s), t: t}
	r.Restore(before.State(1, 100))
	r.Open(0, 1, Gate{Quarantined: []string{"e"}})
	r.send("a b")
	want := []string{"c", "d"}
	if got := r.WaitingFor(); !slices.Equal(got, want) {
		t.Errorf("waiting for %v, want %v", got, want)
	}
	for name, record := range r.Records() {
		if record.Awaited != slices.Contains(want, name) {
			t.Errorf("%s is awaited: %v", name, record.Awaited)
		}
	}
}

func TestADeadClientCostsOneTimeoutAndRejoinsUnaided(t *testing.T) {
	r := newRig(t, Settings{Clients: 7, Tolerate: 1, MinClients: 4})
	r.send("a b c d e f g")
	r.expectWait(0)
	r.send("a b c d e f")
	if got := r.WaitingFor(); !slices.Equal(got, []string{"g"}) {
		t.Fatalf("waiting for %v", got)
	}
	r.expectWait(10 * time.Second)
	r.send("a b c d e f")
	r.expectWait(0)

	r.expect(r.offer("g", 1, 0, 1), refusal.Stale)
	r.send("a b c d e f")
	if r.Closed() {
		t.Fatal("the round did not wait for the client that came back")
	}
	r.send("g")
	r.expectWait(0)
}

func TestTheFirstRoundAwaitsEveryone(t *testing.T) {
	r := newRig(t, Settings{Clients: 7, MinClients: 4, Timeout: 3 * time.Second})
	r.send("a b c d e")
	r.expectWait(3 * time.Second)
}

func TestTheDefaultTimeoutIsTwiceTheTimeToMinClients(t *testing.T) {
	for took, want := range map[time.Duration]time.Duration{time.Second: 10 * time.Second, time.Minute: 2 * time.Minute, 3 * time.Hour: time.Hour} {
		r := newRig(t, Settings{Clients: 3, MinClients: 2})
		r.now = time.Hour
		r.send("a")
		r.now += took
		r.send("b")
		r.expectWait(want)
	}
}

func TestAClientThatKeepsMissingIsAwaitedEverMoreRarely(t *testing.T) {
	r := newRig(t, Settings{Clients: 4, MinClients: 3, Timeout: time.Second})
	r.Open(0, 1, Gate{})
	timeouts := 0
	for range 1000 {
		r.expect(r.offer("liar", 0, 0, 1), refusal.Stale)
		r.send("a b c")
		timeouts += int(r.finish() / time.Second)
	}
	if timeouts < 5 || timeouts > 12 {
		t.Fatalf("%d timeouts in 1,000 rounds", timeouts)
	}
}

func TestTheReferenceIsAwaitedEvenByAFullRound(t *testing.T) {
	r := newRig(t, Settings{Clients: 2, MinClients: 2, Reference: "lab"})
	for range 3 {
		r.send("a b")
		r.expect(r.offer("c", r.Round(), 0, 1), refusal.Busy)
		r.expectWait(10 * time.Second)
	}
	r.send("lab a")
	if p := r.Progress(r.now); p.Have != 1 {
		t.Fatalf("the reference counts as a client: %+v", p)
	}
	r.send("b")
	r.expectWait(0)
}

// runSites plays sites that each answer the parameters they received last, and returns the rounds that used each.
func runSites(r *rig, needs []time.Duration, rounds uint64) []uint64 {
	type job struct {
		round uint64
		done  time.Duration // Never while the site is idle
	}
	jobs, used := make([]job, len(needs)), make([]uint64, len(needs))
	for i, need := range needs {
		jobs[i].done = need
	}
	for r.Round() < rounds {
		next := 0
		for i := range jobs {
			if jobs[i].done < jobs[next].done {
				next = i
			}
		}
		if r.now = min(jobs[next].done, r.Deadline()); r.now < jobs[next].done {
			r.Tick(r.now)
		} else {
			if r.offer(fmt.Sprint(next), jobs[next].round, 0, 1) == "" {
				used[next]++
			}
			jobs[next].done = Never
		}
		if r.Closed() {
			r.finish()
		}
		for i, j := range jobs {
			if j.done == Never && j.round < r.Round() {
				jobs[i] = job{r.Round(), r.now + needs[i]}
			}
		}
	}
	return used
}

func TestSitesThatTakeFromFiveToFortyMinutesAreAllUsed(t *testing.T) {
	spread, oneSlow := make([]time.Duration, 20), slices.Repeat([]time.Duration{5 * time.Minute}, 20)
	for i := range spread {
		spread[i] = 5*time.Minute + 35*time.Minute*time.Duration(i)/19
	}
	oneSlow[19] = 40 * time.Minute
	for name, c := range map[string]struct {
		needs []time.Duration
		least uint64
	}{"spread": {spread, 50}, "one slow site, missed until its first answer": {oneSlow, 42}} {
		r := newRig(t, Settings{Clients: 20, Tolerate: 4, MinClients: 10})
		if used := runSites(r, c.needs, 50); slices.Min(used) < c.least || r.HasAlerts() {
			t.Errorf("%s: used in %v of 50 rounds, with alerts %v", name, used, r.events())
		}
	}
}

func TestOneSlowLiarCannotStretchTheTimeoutAtWill(t *testing.T) {
	r := newRig(t, Settings{Clients: 4, Tolerate: 1, MinClients: 3})
	r.Open(0, 1, Gate{})
	r.now = 5 * time.Hour
	r.send("a b c")
	r.finish()
	r.expect(r.offer("liar", 1, 0, 1), refusal.Stale) // seems to need five hours
	r.now += time.Minute
	r.send("a b c")
	r.expectWait(9 * time.Minute)
}

func TestAClientThatIsAlwaysStaleIsReportedOnce(t *testing.T) {
	r := newRig(t, Settings{Clients: 1, MinClients: 1})
	play := func(rounds int, stale bool) []alert.Event {
		for range rounds {
			r.send(map[bool]string{true: "quick", false: "slow"}[stale])
			if r.finish(); stale {
				r.expect(r.offer("slow", r.Round()-1, 0, 1), refusal.Stale)
			}
		}
		return r.events()
	}
	got := [][]alert.Event{play(9, true), play(30, true), play(3, false), play(30, true)}
	if want := [][]alert.Event{nil, {alert.ClientLeftOut}, {alert.ClientIncluded}, nil}; !slices.EqualFunc(got, want, slices.Equal) {
		t.Fatalf("alerts %v", got)
	}
}
