package round

import (
	"container/heap"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/robustgd/robustgd/robustgd/alert"
)

// site is a simulated client. It downloads the open round, computes, uploads, and waits for the next round.
type site struct {
	computes time.Duration
	jitter   float64 // the deviation of the logarithm of its computing time
	mbits    float64 // 0 is a link that takes no time
	joins    time.Duration
	outage   time.Duration // added to every tenth round that it works on

	name                   string
	tried, counted, warned int // warned is the try on which it first was
}

// event is a moment in a fleet's simulated time.
type event struct {
	at time.Duration
	do func()
}

type agenda []event

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].at < a[j].at }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)        { *a = append(*a, e.(event)) }
func (a *agenda) Pop() (e any) {
	e, *a = (*a)[len(*a)-1], (*a)[:len(*a)-1]
	return e
}

type fleet struct {
	*rig
	agenda agenda
	random *rand.Rand
	idle   []*site
	frame  []float32
}

func (f *fleet) after(d time.Duration, do func()) { heap.Push(&f.agenda, event{f.now + d, do}) }

// advance plays the next event or deadline.
func (f *fleet) advance() {
	if len(f.agenda) > 0 && f.agenda[0].at < f.Deadline() {
		e := heap.Pop(&f.agenda).(event)
		f.now = e.at
		e.do()
	} else {
		f.now = max(f.now, f.Deadline())
		f.Tick(f.now)
	}
}

// transfer calls each as a frame arrives, until it returns false, and then done.
func (f *fleet) transfer(s *site, offset int, each func(offset, end int) bool, done func()) {
	end := min(offset+len(f.frame), f.settings.Size)
	var takes time.Duration
	if s.mbits > 0 {
		takes = time.Duration(32e3 * float64(end-offset) / s.mbits)
	}
	f.after(takes, func() {
		if each(offset, end) && end < f.settings.Size {
			f.transfer(s, end, each, done)
		} else {
			done()
		}
	})
}

// work plays one round. A site hears a new round's first frame in the broadcast, and asks only for the others.
func (f *fleet) work(s *site, asks bool) {
	round := f.round
	if asks {
		f.Fetching(f.now, s.name, round, len(f.frame))
	}
	download := func(_, end int) bool {
		if end < f.settings.Size {
			f.Fetching(f.now, s.name, round, end+len(f.frame))
		}
		return true
	}
	upload := func(offset, end int) bool {
		out := f.Offer(f.now, Piece{Client: s.name, Round: round, Total: f.settings.Size, Offset: offset, Values: f.frame[:end-offset]})
		if out.Received == f.settings.Size {
			s.counted++
		}
		return out.Refusal == nil
	}
	next := func() {
		if s.tried++; s.warned == 0 && f.Warning(s.name) != "" {
			s.warned = s.tried
		}
		if f.round > round {
			f.work(s, false)
		} else {
			f.idle = append(f.idle, s)
		}
	}
	computes := time.Duration(float64(s.computes) * math.Exp(s.jitter*f.random.NormFloat64()))
	if s.tried%10 == 9 {
		computes += s.outage
	}
	f.transfer(s, 0, download, func() { f.after(computes, func() { f.transfer(s, 0, upload, next) }) })
}

// runFleet plays the sites for so many rounds, and returns the alerts.
func runFleet(t *testing.T, s Settings, sites []site, rounds uint64) []alert.Alert {
	f := &fleet{rig: newRig(t, s), random: rand.New(rand.NewPCG(1, 2))}
	f.frame = make([]float32, min(f.settings.Size, 65536))
	for i := range sites {
		sites[i].name = fmt.Sprint("site", i)
		f.after(sites[i].joins, func() { f.work(&sites[i], true) })
	}
	for f.round < rounds {
		f.advance()
		if f.Closed() {
			f.finish()
			for _, s := range f.idle {
				f.work(s, false)
			}
			f.idle = nil
		}
	}
	return f.TakeAlerts()
}

func alike(n int, s site, others ...site) []site {
	return append(slices.Repeat([]site{s}, n), others...)
}

// spread returns n sites whose times rise by a constant factor.
func spread(n int, quickest, slowest time.Duration, jitter float64) (sites []site) {
	for i := range n {
		factor := math.Pow(float64(slowest)/float64(quickest), float64(i)/float64(n-1))
		sites = append(sites, site{computes: time.Duration(float64(quickest) * factor), jitter: jitter})
	}
	return sites
}

func TestEveryHonestSiteIsCounted(t *testing.T) {
	const ms, sec = time.Millisecond, time.Second
	quick := site{computes: 20 * ms}
	for name, c := range map[string]struct {
		size  int
		sites []site
		loses int // the most gradients, of up to 40, that any site may lose
	}{
		"0.4 to 40 s":                    {1, spread(6, 400*ms, 40*sec, 0), 0},
		"0.4 to 40 s, with jitter":       {1, spread(6, 400*ms, 40*sec, 0.1), 1},
		"5 to 40 minutes":                {1, spread(20, 5*time.Minute, 40*time.Minute, 0), 0},
		"one is 100 times slower":        {1, alike(5, site{computes: 400 * ms}, site{computes: 40 * sec}), 0},
		"and joins late":                 {1, alike(5, site{computes: 400 * ms}, site{computes: 40 * sec, joins: 15 * sec}), 0},
		"a slow joiner of a slow fleet":  {1, alike(5, site{computes: time.Minute}, site{computes: 10 * time.Minute, joins: 5 * time.Minute}), 1},
		"and takes eight hours":          {1, alike(5, site{computes: 5 * time.Minute}, site{computes: 500 * time.Minute, joins: 1}), 1},
		"a joiner at 5 Mbit/s":           {1_000_000, alike(4, quick, site{computes: 20 * ms, mbits: 5, joins: 10200 * ms}), 0},
		"a joiner at 1 Mbit/s":           {1_000_000, alike(4, quick, site{computes: 20 * ms, mbits: 1, joins: 10200 * ms}), 0},
		"one frame at 0.3 Mbit/s":        {60_000, alike(4, quick, site{computes: 20 * ms, mbits: 0.3}), 0},
		"an outage in every tenth round": {1, alike(4, site{computes: 10 * sec}, site{computes: 15 * sec, outage: 40 * sec}), 3},
	} {
		n, rounds := len(c.sites), uint64(40)
		if name == "and takes eight hours" {
			rounds = 120
		}
		alerts := runFleet(t, Settings{Size: c.size, Clients: n, Tolerate: n / 5, MinClients: (n + 1) / 2}, c.sites, rounds)
		for _, s := range c.sites {
			if s.tried-s.counted > c.loses || s.counted < 20 || s.warned > 0 {
				t.Errorf("%s: %+v", name, s)
			}
		}
		if len(alerts) > 0 {
			t.Errorf("%s: alerts %+v", name, alerts)
		}
	}
}

func TestASiteThatIsNotCountedIsReportedWithinThreeRounds(t *testing.T) {
	quick := site{computes: time.Second}
	for name, c := range map[string]struct {
		settings Settings
		sites    []site
		cause    cause
		tries    int
	}{
		"just past the timeout":     {Settings{Clients: 5, Timeout: time.Second}, alike(4, quick, site{computes: 2500 * time.Millisecond}), timedOut, 3},
		"far past the timeout":      {Settings{Clients: 5, Timeout: time.Second}, alike(4, quick, site{computes: 40 * time.Second}), timedOut, 1},
		"one more than clients":     {Settings{Clients: 4}, alike(4, quick, site{computes: 1100 * time.Millisecond}), crowdedOut, 3},
		"a slow link, one too many": {Settings{Size: 200_000, Clients: 4}, alike(4, quick, site{mbits: 1, joins: 5 * time.Second}), crowdedOut, 1},
		"beyond all patience":       {Settings{Clients: 5}, alike(4, quick, site{computes: 200 * time.Second}), tooSlow, 2},
	} {
		c.settings.MinClients = 3
		alerts := runFleet(t, c.settings, c.sites, 300)
		slow := c.sites[4]
		if slow.warned == 0 || slow.warned > c.tries || len(alerts) == 0 || len(alerts) > 2 {
			t.Errorf("%s: %+v, with alerts %+v", name, slow, alerts)
		} else if a := alerts[0]; a.Event != alert.ClientIgnored || a.Client != slow.name || a.Reason != "late: "+causes[c.cause].reason {
			t.Errorf("%s: the alert is %+v", name, a)
		}
	}
}

func TestASampledFleetRaisesNoStorm(t *testing.T) {
	device := site{computes: time.Second, jitter: 0.5}
	for name, c := range map[string]struct {
		settings Settings
		sites    []site
		most     int // warnings in 1,000 rounds
	}{
		"4 of 5":                        {Settings{Clients: 4}, alike(5, device), 2},
		"10 of 20":                      {Settings{Clients: 10}, alike(20, device), 2},
		"50 of 200":                     {Settings{Clients: 50}, alike(200, device), 0},
		"10 of 300":                     {Settings{Clients: 10}, alike(300, device), 0},
		"a timeout that cuts the tail":  {Settings{Clients: 200, Timeout: time.Second}, alike(200, device), maxNamed + 1},
		"the slower half never gets in": {Settings{Clients: 50}, spread(200, time.Second, 10*time.Second, 0.3), 2*maxNamed + 1},
	} {
		c.settings.MinClients = (c.settings.Clients + 1) / 2
		alerts := runFleet(t, c.settings, c.sites, 1000)
		alerts = slices.DeleteFunc(alerts, func(a alert.Alert) bool { return a.Event.Level() == "info" })
		if len(alerts) > c.most {
			t.Errorf("%s: %d alerts, the first being %+v", name, len(alerts), alerts[0])
		}
	}
}
