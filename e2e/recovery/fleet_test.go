package recovery

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/shaper"
	"github.com/robustgd/robustgd/transport"
)

var long = flag.Bool("long", false, "give the fleet a million values and longer outages, which takes about ten minutes")

// fleet is a daemon with the default defence and timeout, and the links of its honest members.
type fleet struct {
	*testing.T
	transport string
	size      int
	daemon    *daemontest.Daemon
	links     map[string]*shaper.Link
}

// enrol returns credentials that lead through a new link.
func (f *fleet) enrol(name string, shape shaper.Shape) transport.Credentials {
	creds := f.daemon.Enrol(name, transport.RoleClient)
	f.links[name] = startLink(f.T, addressOf(f.daemon, f.transport), shape)
	creds.URL = f.transport + "://" + f.links[name].Address()
	return creds
}

func (f *fleet) addSite(name, language string, shape shaper.Shape) {
	startSite(f.T, language, f.enrol(name, shape)).keepAnswering(50 * time.Millisecond)
}

func (f *fleet) addGateway(name string, shape shaper.Shape) {
	creds := f.enrol(name, shape)
	url := creds.URL
	creds.URL = "nats://" + daemontest.FreeAddress(f.T) // as if behind a firewall
	gateway := startDaemon(f.T, fmt.Sprintf("nats.anonymous = true\n[model.m]\nsize = %d\nclients = 2\nupstream = {creds = %q, url = %q}",
		f.size, writeCredentials(f.T, creds), url))
	for _, device := range []string{"device-a", "device-b"} {
		startSite(f.T, "go", transport.Credentials{URL: gateway.URL(), User: device}).keepAnswering(0)
	}
}

// awaitFullRounds waits until so many rounds in a row have counted every member, and returns the status then.
func (f *fleet) awaitFullRounds(rounds uint64) admin.Status {
	f.Helper()
	// A minute is allowed for each step, and the slowest link has time to move the model twice each way.
	patience := time.Minute + time.Duration(f.size)*4*32*time.Microsecond
	since := f.daemon.Status("m")
	for deadline := time.Now().Add(time.Duration(rounds+1) * patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		now := f.daemon.Status("m")
		passed := now.Round - since.Round
		for name := range f.links {
			// Either reading may include the gradient of the round that was open.
			if now.Clients[name].Accepted-since.Clients[name].Accepted+1 < passed {
				since, passed = now, 0
			}
		}
		if passed > rounds {
			return now
		}
	}
	f.Fatalf("not every member is counted: %+v", f.daemon.Status("m").Clients)
	return admin.Status{}
}

func TestEveryHonestMemberOfAFleetOnRealLinksIsCounted(t *testing.T) {
	if testing.Short() {
		t.Skip("takes as long as its links")
	}
	t.Parallel()
	needPython(t)
	size, outage := 12_000, time.Second
	if *long {
		size, outage = 1_000_000, 45*time.Second
	}
	far := func(mbits float64) shaper.Shape { return shaper.Shape{Mbits: mbits, RTT: 100 * time.Millisecond} }
	for _, over := range transports {
		t.Run(over, func(t *testing.T) {
			t.Parallel()
			f := &fleet{T: t, transport: over, size: size, links: map[string]*shaper.Link{}}
			f.daemon = startDaemon(t, fmt.Sprintf("[model.m]\nsize = %d\nclients = 8\ntolerate = 1\nmin_clients = 3\noptimizer.step = 0.1", size))
			f.addSite("near", "go", shaper.Shape{})
			for _, language := range languages {
				f.addSite(language+"-100", language, far(100))
			}
			f.addSite("far-100", "go", far(100))
			f.awaitFullRounds(2)

			// The rounds now race ahead of any newcomer's download.
			for _, language := range languages {
				f.addSite(language+"-1", language, far(1))
			}
			f.addGateway("gateway-5", far(5))
			f.addSite("late-20", "go", far(20))
			f.awaitFullRounds(2)

			for _, link := range f.links {
				if link != f.links["near"] {
					link.Redirect("")
					time.AfterFunc(outage, func() { link.Redirect(addressOf(f.daemon, over)) })
					time.Sleep(outage / 4)
				}
			}
			status := f.awaitFullRounds(2)
			for name, link := range f.links {
				c := status.Clients[name]
				t.Logf("%-10s counted in %d of %d rounds; %.1f models up and %.1f down", name, c.Accepted, status.Round,
					float64(link.Up.Bytes.Load())/4/float64(size), float64(link.Down.Bytes.Load())/4/float64(size))
				if c.Suspect {
					t.Errorf("%s is a suspect", name)
				}
			}
		})
	}
}

// The download takes many rounds, and one round's broadcast takes longer than the next few.
func TestASlowSiteGetsIntoRoundsThatRaceAhead(t *testing.T) {
	play(t, transports, []int{60_000, manyFrames}, func(s *scene) {
		s.shape = shaper.Shape{Mbits: 8}
		s.serve("clients = 2\nmin_clients = 1\ntimeout = '3s'")
		startSite(s.T, "go", transport.Credentials{URL: s.daemon.URL(), User: "quick"}).keepAnswering(20 * time.Millisecond)
		s.await("the rounds go on", func(status admin.Status) bool { return status.Round > 2 })
		startSite(s.T, s.language, transport.Credentials{URL: s.connect(), User: "slow"}).keepAnswering(0)
		s.await("the slow site is counted", func(status admin.Status) bool { return status.Clients["slow"].Accepted >= 3 })
		if models := s.link.Down.Bytes.Load() / 4 / int64(s.size); models > 7 {
			s.Errorf("it fetched %d models for three gradients", models)
		}
	})
}
