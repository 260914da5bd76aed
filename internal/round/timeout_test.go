package round

import (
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
	r.Restore(before.State(1, 100), nil)
	r.Open(0, 1, Gate{Quarantined: []string{"e"}})
	r.send("a b")
	want := []string{"c", "d"}
	if got := r.waitingFor(); !slices.Equal(got, want) {
		t.Errorf("waiting for %v, want %v", got, want)
	}
	for i := range r.Known() {
		record := r.RecordAt(i)
		name := record.Name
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
	if got := r.waitingFor(); !slices.Equal(got, []string{"g"}) {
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
		r.expect(r.offer("c", r.round, 0, 1), refusal.Busy)
		r.expectWait(10 * time.Second)
	}
	r.send("lab a")
	if p := r.Progress(r.now); p.Have != 1 {
		t.Fatalf("the reference counts as a client: %+v", p)
	}
	r.send("b")
	r.expectWait(0)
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
	r.expectWait(patience*time.Minute + 2*valueTime)
}

func TestALiarThatKeepsShowingLifeCannotHoldARound(t *testing.T) {
	const size = 1_000_000
	for name, c := range map[string]struct {
		sign func(r *rig, second int)
		want time.Duration
	}{
		"asks for the same values": {func(r *rig, _ int) { r.Fetching(r.now, "liar", 1, 1000) }, 12 * time.Second},
		"trickles its download":    {func(r *rig, i int) { r.Fetching(r.now, "liar", 1, i+1) }, 267 * time.Second},
		"trickles its upload":      {func(r *rig, i int) { r.expect(r.offer("liar", 1, i, 1), "") }, 267 * time.Second},
		"is late again and again":  {func(r *rig, _ int) { r.expect(r.offer("liar", 0, 0, 1), refusal.Stale) }, 267 * time.Second},
	} {
		r := newRig(t, Settings{Size: size, Clients: 4, Tolerate: 1, MinClients: 3})
		r.Open(0, 1, Gate{})
		c.sign(r, 0)
		r.send("a b c")
		for second := 1; !r.Closed() && second < 1000; second++ {
			c.sign(r, second)
			r.now += time.Second
			r.Tick(r.now)
		}
		if !r.Closed() || r.now > c.want {
			t.Errorf("a liar that %s held the round for %v, want at most %v", name, r.now, c.want)
		}
	}
}

func TestAClientThatAnswersEveryOtherRoundSoonCostsNothing(t *testing.T) {
	for _, fetches := range []bool{false, true} {
		r := newRig(t, Settings{Clients: 4, MinClients: 3})
		var waited time.Duration
		for round := range uint64(1000) {
			if fetches {
				r.Fetching(r.now, "fitful", round, 1)
			}
			if round%2 == 0 {
				r.send("fitful")
			}
			r.send("a b c")
			waited += r.finish()
		}
		if waited > 2*shortestTimeout {
			t.Errorf("fetching %v, it cost %v", fetches, waited)
		}
	}
}

func TestAReaderThatNeverAnswersSoonCostsNothing(t *testing.T) {
	r := newRig(t, Settings{Clients: 4, MinClients: 3})
	var waited time.Duration
	for round := range uint64(1000) {
		r.Fetching(r.now, "reader", round, 1)
		r.now += time.Second
		r.send("a b c")
		waited += r.finish()
	}
	if waited > patience*time.Second+shortestTimeout || r.HasAlerts() {
		t.Errorf("it cost %v, with alerts %v", waited, r.events())
	}
}

func TestOneLookAtTheParametersDelaysOneRoundBriefly(t *testing.T) {
	const computing = 2 * time.Minute
	r := newRig(t, Settings{Clients: 4, MinClients: 3})
	for round := range uint64(5) {
		var want time.Duration
		switch round {
		case 0:
			want = shortestTimeout
		case 2:
			r.Fetching(r.now, "reader", round, 1)
			want = (joinerPatience - 1) * computing
		}
		r.now += computing
		r.send("a b c")
		if waited := r.finish(); waited.Round(time.Second) != want {
			t.Errorf("round %d waited %v, want %v", round, waited, want)
		}
	}
}

func TestARoundStopsWaitingOnceItsSlowClientIsIn(t *testing.T) {
	r := newRig(t, Settings{Clients: 5, MinClients: 3})
	for _, name := range []string{"a", "b", "c", "quick", "slow"} {
		r.Fetching(0, name, 0, 1)
	}
	r.now = time.Second
	r.send("a b c quick")
	r.now = 100 * time.Second
	r.Tick(r.now)
	r.send("slow")
	r.expectWait(0)

	r.now += time.Second
	r.send("a b c")
	r.now += 20 * time.Second
	r.Tick(r.now)
	r.send("slow")
	r.expectWait(0) // quick has died, and is long overdue
}

func TestARestartStillAwaitsASlowSite(t *testing.T) {
	s := Settings{Size: 1, Clients: 4, MinClients: 3}
	before := newRig(t, s)
	before.now = time.Second
	before.send("a b c")
	before.now = 80 * time.Second
	before.send("slow")

	r := &rig{Collector: NewCollector(s), t: t}
	r.Restore(before.State(1, 100), nil)
	r.Open(0, 1, Gate{})
	r.now = time.Second
	r.send("a b c")
	r.expectWait(99 * time.Second)
}
