package recovery

// These scenarios are about a daemon that restarts, goes back, moves on or refuses.

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

const (
	alone = "clients = 1\n"
	pair  = "clients = 2\nmin_clients = 2\n"
)

func TestASiteStartsBeforeItsDaemon(t *testing.T) {
	everywhere(t, func(s *scene) {
		s.serve(alone + "rounds = 1")
		s.daemon.Stop()
		a := startSite(s.T, s.language, transport.Credentials{URL: s.transport + "://" + s.address(), User: "a"})
		a.awaitLog("cannot reach")
		s.daemon.Start()
		a.expect("round", 0, s.after(0))
		a.answer("ramp")
		a.expect("finished", 1, s.after(1))
	})
}

func TestARestartCostsNoComputation(t *testing.T) {
	inBothSizes(t, func(s *scene) {
		s.serve(pair)
		a := s.join()
		a.answer("ramp")
		s.daemon.Stop() // after sending
		s.daemon.Start()
		s.other()
		a.expect("round", 1, s.after(1))

		s.daemon.Stop() // while computing
		s.daemon.Start()
		a.answer("ramp")
		s.other()
		a.expect("round", 2, s.after(2))
	})
}

func TestASiteThatRestartsInARoundItHasAnsweredWaitsForTheNext(t *testing.T) {
	everywhere(t, func(s *scene) {
		s.serve(pair)
		a := s.join()
		a.send("ramp")
		a.say("leave")
		a.expect()
		s.awaitGradient()

		a = startSite(s.T, s.language, transport.Credentials{URL: s.connect(), User: "a"})
		a.awaitLog("1 of 2")
		s.other()
		a.expect("round", 1, s.after(1))
	})
}

// otherHistory returns the keys of a model that starts from zeros but for its last value, and the checksum of those.
func (s *scene) otherHistory() (keys string, sum uint32) {
	start := make([]float32, s.size)
	start[s.size-1] = 7
	path := filepath.Join(s.TempDir(), "start.json")
	must.OK(s.T, os.WriteFile(path, jsonx.Marshal(start), 0o600))
	return fmt.Sprintf("init = %q\n", path), checksum(start)
}

// replaceHistory has a second daemon play the first after a power cut, once while the site computes and once after
// it has sent. The gradient is the parameters, so only one that was taken at the second daemon's brings those to zero.
func (s *scene) replaceHistory(a *site, replace func(keys string)) {
	keys, sum := s.otherHistory()
	replace(pair + keys)
	a.answer("echo")
	a.expect("round", 0, sum)
	if have := s.daemon.Status("m").Have; have != 0 {
		s.Errorf("the round holds %d gradients", have)
	}
	a.answer("echo")
	s.awaitGradient()
	replace(alone + "rounds = 1")
	a.expect("round", 0, s.after(0))
	a.answer("echo")
	a.expect("finished", 1, s.after(0))
}

func TestAGradientNeverGoesToOtherParametersOfItsRound(t *testing.T) {
	inBothSizes(t, func(s *scene) {
		s.serve(pair)
		s.replaceHistory(s.join(), s.serve)
	})
}

func TestASiteFollowsRoundsThatGoBack(t *testing.T) {
	everywhere(t, func(s *scene) {
		s.serve(alone)
		a := s.join()
		s.train(a, 0, 3)
		s.serve(alone)
		a.answer("echo")
		a.expect("round", 0, s.after(0))
		s.train(a, 0, 1)
	})
}

// Once the daemon has moved on, a late gradient's number no longer shows where it was taken.
func TestALateGradientCountsOnlyInItsOwnHistory(t *testing.T) {
	everywhere(t, func(s *scene) {
		const lenient = alone + "max_staleness = 5\n"
		s.serve(lenient)
		a := s.join()
		s.other()
		s.link.Cut()
		a.answer("ramp")
		a.expect("round", 2, s.after(2))

		keys, _ := s.otherHistory()
		s.serve(lenient + keys)
		for range 3 {
			s.other()
		}
		a.answer("ramp")
		if line := a.line(); !strings.HasPrefix(line, "round 3 ") || s.daemon.Status("m").Clients["a"].Accepted > 0 {
			s.Errorf("after a restore the site prints %q, and the daemon has %+v", line, s.daemon.Status("m").Clients["a"])
		}
	})
}

func TestASiteGetsOnlyTheNewestRound(t *testing.T) {
	inBothSizes(t, func(s *scene) {
		s.serve(alone)
		a := s.join()
		s.train(a, 0, 1)
		threeRoundsPass := func() {
			s.other()
			s.other()
			s.other()
			time.Sleep(300 * time.Millisecond) // nobody can know of a round that is still on its way
		}
		threeRoundsPass() // while it computes
		a.send("ramp")
		time.Sleep(300 * time.Millisecond)
		a.say("next")
		a.expect("round", 4, s.after(4))

		s.train(a, 4, 5)
		a.send("ramp")
		s.await("its gradient is used", func(status admin.Status) bool { return status.Round == 6 })
		threeRoundsPass() // while it rests after sending
		a.say("next")
		a.expect("round", 9, s.after(9))

		threeRoundsPass() // while it lets a round pass
		a.say("next")
		a.expect("round", 12, s.after(12))
	})
}

func TestASiteThatIsNotCountedIsWarnedWithinThreeRounds(t *testing.T) {
	everywhere(t, func(s *scene) {
		s.serve("clients = 2\nmin_clients = 1\ntimeout = '1ms'")
		a := s.join()
		s.train(a, 0, 1)
		for round := uint64(2); round <= 4; round++ {
			s.other()
			s.await("the round closes without the site", func(status admin.Status) bool { return status.Round == round })
			a.answer("ramp")
			a.expect("round", round, s.after(int(round)))
		}
		a.say("next") // the last refusal may come behind the round
		a.awaitLog("not being counted")
	})
}

func TestASiteWaitsThroughAPause(t *testing.T) {
	inBothSizes(t, func(s *scene) {
		s.serve(alone)
		a := s.join()
		s.train(a, 0, 1)
		s.control(admin.Pause, "")
		a.say("ramp", "next")
		a.awaitLog("paused")
		s.control(admin.Resume, "")
		a.expect("sent")
		a.expect("round", 2, s.after(2))
	})
}

func TestASiteComputesNothingDuringAQuarantine(t *testing.T) {
	everywhere(t, func(s *scene) {
		s.serveConfig(fmt.Sprintf("nats.anonymous = true\n[model.m]\nsize = %d\nclients = 5\ntimeout = '1h'\n"+
			"optimizer.step = 1e-6\nbudget.on_suspect = 'quarantine'", s.size))
		a, others := s.join(), daemontest.Dial(s.T, transport.Credentials{URL: s.daemon.URL()})
		honestRound := func() {
			for i := range 4 {
				gradient := make([]float32, s.size)
				for j := range gradient {
					gradient[j] = rand.Float32()
				}
				others.Say(fmt.Sprint("m.grad.honest", i), string(jsonx.Marshal(gradient)))
			}
			others.Ask("m.info.honest0", nil) // is answered after the step
		}
		for !s.daemon.Status("m").Clients["a"].Quarantined {
			a.answer("ramp") // which is far from the others
			s.awaitGradient()
			honestRound()
			a.line()
		}
		a.say("ramp", "next")
		a.awaitLog("quarantined")
		for range 5 {
			honestRound()
		}
		refusals := func() uint64 { return s.daemon.Status("m").Clients["a"].Refused["quarantined"] }
		before := refusals()
		daemontest.Eventually(s.T, "the site tries again", func() bool { return refusals() > before })
		for len(a.lines) > 0 {
			a.expect("sent")
		}
		s.control(admin.Release, "a")
		for line := a.line(); !strings.HasPrefix(line, "round"); line = a.line() {
			if line != "sent" {
				s.Fatalf("the site prints %q", line)
			}
		}
	})
}

func TestARevokedSiteStops(t *testing.T) {
	everywhere(t, func(s *scene) {
		s.serveConfig(s.model(alone))
		creds := s.daemon.Enrol("a", transport.RoleClient)
		creds.URL = s.connect()
		a := s.joinAs(creds)
		s.train(a, 0, 1)
		operator := s.daemon.Admin()
		defer operator.Close()
		_, err := operator.Enrol(s.Context(), admin.ClientsRequest{Action: admin.Revoke, Name: "a"})
		must.OK(s.T, err)
		a.say("ramp", "next")
		if line := a.line(); line == "sent" {
			a.expectError("revoked")
		} else if !strings.Contains(line, "revoked") {
			s.Errorf("the site prints %q", line)
		}
	})
}
