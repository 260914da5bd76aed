package round

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/robustgd/robustgd/robustgd/alert"
)

var yearDevices = flag.Int("year-devices", 4, "devices in each simulated year; 200 takes a minute")

const (
	sleep = 15 * time.Minute
	day   = 24 * time.Hour
)

// sleepers is a fleet whose devices wake by their own clocks, answer the open round, and sleep again.
type sleepers struct {
	*fleet
	dead   func(device int) bool
	alerts []alert.Alert
	at     []time.Duration // of each alert
}

func newSleepers(t *testing.T, s Settings, devices int, gap func(*rand.Rand) float64) *sleepers {
	f := &sleepers{fleet: &fleet{rig: newRig(t, s), random: rand.New(rand.NewPCG(3, 4))}, dead: func(int) bool { return false }}
	for i := range devices {
		p := Piece{Client: fmt.Sprint("d", i), AnyRound: true, Total: 1, Values: []float32{0}}
		var wake func()
		wake = func() {
			if !f.dead(i) {
				f.Heard(f.now, time.Unix(1, 0).Add(f.now), p.Client)
				f.Offer(f.now, p)
			}
			f.after(time.Duration(gap(f.random)*float64(sleep)), wake)
		}
		f.after(time.Duration(f.random.Float64()*float64(sleep)), wake)
	}
	return f
}

// run returns the alerts about silence that so much more time brings.
func (f *sleepers) run(d time.Duration) []alert.Alert {
	f.alerts, f.at = nil, nil
	for start := f.now; f.now < start+d; {
		if f.advance(); f.Closed() {
			f.finish()
		}
		for _, a := range f.TakeAlerts() {
			if a.Event == alert.ClientsSilent || a.Event == alert.ClientsHeard {
				f.alerts, f.at = append(f.alerts, a), append(f.at, f.now-start)
			}
		}
	}
	return f.alerts
}

func (f *sleepers) expectSilent(d time.Duration, count int) {
	f.t.Helper()
	if got := f.run(d); len(got) != 1 || got[0].Event != alert.ClientsSilent || *got[0].Count != count {
		f.t.Fatalf("want one alert for %d, got %+v", count, got)
	}
}

func (f *sleepers) expectHeard(d time.Duration) {
	f.t.Helper()
	if got := f.run(d); len(got) != 1 || got[0].Event != alert.ClientsHeard {
		f.t.Fatalf("want the alert cleared, got %+v", got)
	}
}

func clockwork(r *rand.Rand) float64 { return 1 + 0.01*r.NormFloat64() }

var sensors = Settings{Clients: 200, Tolerate: 20, MinClients: 50, Timeout: 16 * time.Minute, MaxStaleness: 1, StallAfter: time.Hour}

func TestASleepyOrSampledFleetIsNeverSilentInAYear(t *testing.T) {
	lossy := func(rate float64) func(*rand.Rand) float64 {
		return func(r *rand.Rand) float64 { return clockwork(r) + math.Floor(r.ExpFloat64()/-math.Log(rate)) }
	}
	n := *yearDevices
	for name, gap := range map[string]func(*rand.Rand) float64{
		"clockwork":               clockwork,
		"losing 1 % of messages":  lossy(0.01),
		"losing 20 % of messages": lossy(0.2),
		"sampled at random":       (*rand.Rand).ExpFloat64,
		"with a long tail":        func(r *rand.Rand) float64 { return math.Exp(0.7 * r.NormFloat64()) },
	} {
		for _, s := range []Settings{{Clients: n, MinClients: n / 4, Timeout: 16 * time.Minute}, {Clients: max(n/20, 1), MinClients: max(n/20, 1)}} {
			f := newSleepers(t, s, n, gap)
			if got := f.run(365 * day); len(got) > 0 {
				t.Errorf("%s, %d a round: %d alerts, the first after %v: %s", name, s.Clients, len(got), f.at[0], got[0].Message)
			}
		}
	}
}

func TestManyDeathsAreOneAlertAndAFewHideNone(t *testing.T) {
	for name, c := range map[string]struct {
		gap    func(*rand.Rand) float64
		within time.Duration
	}{"clockwork": {clockwork, 2 * time.Hour}, "sampled at random": {(*rand.Rand).ExpFloat64, 12 * time.Hour}} {
		t.Run(name, func(t *testing.T) {
			f := newSleepers(t, sensors, 200, c.gap)
			f.run(3 * day)
			f.dead = func(i int) bool { return i == 0 }
			f.expectSilent(day, 1)
			f.dead = func(i int) bool { return i < 120 }
			if got := f.run(day); len(got) != 1 || *got[0].Count < 110 || f.at[0] > c.within || f.Active()[alert.ClientsSilent] != 120 {
				t.Fatalf("after %v: %+v", f.at, got)
			}
			t.Logf("%d were reported after %v", *f.alerts[0].Count, f.at[0])
			f.dead = func(int) bool { return false }
			f.expectHeard(day)
		})
	}
}

func TestAFleetThatDiesOneByOneRaisesAFewAlerts(t *testing.T) {
	f := newSleepers(t, sensors, 200, clockwork)
	f.run(day)
	f.dead = func(i int) bool { return i < 150 && f.now > day+time.Duration(i)*time.Hour }
	if got := f.run(8 * day); len(got) < 2 || len(got) > 6 || *got[len(got)-1].Count != 150 {
		t.Fatalf("%d alerts: %+v", len(got), got)
	}
	if writes := f.RosterChanges(); writes > 6 {
		t.Errorf("the whole roster is written %d times", writes)
	}
}

func TestNoDeathHidesBehindEarlierOnes(t *testing.T) {
	f := newSleepers(t, Settings{Clients: 200, MinClients: 10, Timeout: 16 * time.Minute}, 200, clockwork)
	f.run(day)
	f.dead = func(i int) bool { return i < 120 }
	if got := f.run(3 * day); len(got) != 1 {
		t.Fatalf("%d alerts for one outage", len(got))
	}
	for _, c := range []struct {
		dead   int
		within time.Duration
	}{
		{121, 4 * time.Hour},     // one is news, once the outage has settled
		{140, 4 * time.Hour},     // so are many at once
		{142, day + 4*time.Hour}, // a few more wait for it to settle again
	} {
		f.dead = func(i int) bool { return i < c.dead }
		f.expectSilent(c.within, c.dead)
	}
}

func TestANightlySleepIsLearnt(t *testing.T) {
	f := newSleepers(t, Settings{Clients: 1, MinClients: 1}, 5, clockwork)
	f.dead = func(i int) bool { return i > 0 && f.now%day > 12*time.Hour }
	f.run(2*day + time.Hour)
	if got := f.run(60 * day); len(got) > 0 {
		t.Fatalf("after %v: %+v", f.at[0], got[0])
	}
}

func TestSilenceOutlivesARestartAndEndsWithARelease(t *testing.T) {
	f := newSleepers(t, Settings{Size: 1, Clients: 1, MinClients: 1}, 5, clockwork)
	restart := func() {
		state, roster, seen := f.State(f.round, 1), f.Roster(), f.Find("d0").LastSeen
		round := f.round
		f.Collector = NewCollector(f.settings)
		f.Restore(state, roster)
		f.Open(f.now, round, Gate{})
		if got := f.Find("d0").LastSeen; got != seen || seen.IsZero() {
			t.Fatalf("d0 was seen at %v, and now at %v", seen, got)
		}
	}
	f.run(day)
	f.dead = func(i int) bool { return i < 2 }
	restart()
	f.expectSilent(day, 2)
	restart()
	if got := f.run(day); len(got) > 0 || !f.Release("d0") || !f.Forget("d1") || f.Release("d2") {
		t.Fatalf("alerts %+v, or the wrong ones were silent", got)
	}
	f.expectHeard(day)
}

func TestSitesThatWaitForARoundOrAResumeAreNotSilent(t *testing.T) {
	r := newRig(t, Settings{Clients: 3, MinClients: 3})
	play := func() {
		for range 10 {
			r.now += time.Second
			r.send("a b c")
			r.finish()
		}
	}
	play()
	r.Restrict(r.now, Gate{Paused: true})
	r.now += day
	r.Restrict(r.now, Gate{})
	r.Tick(r.now)
	play()
	r.expectEvents()

	r.send("a b")
	r.expectStall()
	if got := r.TakeAlerts(); len(got) != 2 || !slices.Equal(got[0].Clients, []string{"c"}) || got[1].Event != alert.RoundStalled {
		t.Fatalf("got %+v", got)
	}
	r.send("c")
	r.finish()
	r.Tick(r.now + time.Second)
	r.expectEvents(alert.ClientsHeard, alert.RoundResumed)
}
