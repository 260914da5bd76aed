package recovery

// These scenarios are about a link that is slow, breaks or damages what it carries.

import (
	"strings"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/shaper"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// However long the site computes, it asks nothing before it sends.
func TestARoundIsOneMessageEachWay(t *testing.T) {
	everywhere(t, func(s *scene) {
		s.serve(alone)
		a := s.join()
		s.train(a, 0, 2)
		for round := 3; round < 6; round++ {
			time.Sleep(50 * time.Millisecond) // computing
			s.link.Down.Hold()                // so nothing that needs an answer can get through
			a.answer("ramp")
			s.await("the gradient is used", func(status admin.Status) bool { return status.Round == uint64(round) })
			s.link.Down.Release()
			a.expect("round", round, s.after(round))
		}
	})
}

func TestTheLastGradientArrivesThoughTheSiteLeaves(t *testing.T) {
	inBothSizes(t, func(s *scene) {
		s.serve(pair)
		a := s.join()
		s.other()
		s.train(a, 0, 1)
		a.send("ramp")
		a.say("leave")
		a.expect()
		s.awaitGradient()
	})
}

func TestAGradientThatIsLostWithTheLinkIsSentAgain(t *testing.T) {
	everywhere(t, func(s *scene) {
		s.serve(alone)
		a := s.join()
		for round := range 3 { // the first is acknowledged, and so is each after a loss
			s.train(a, 2*round, 2*round+1)
			s.link.Up.Lose.Store(true)
			before := s.link.Up.Bytes.Load()
			a.say("ramp", "next")
			daemontest.Eventually(s.T, "the gradient is lost", func() bool { return s.link.Up.Bytes.Load() > before+4*int64(s.size) })
			s.link.Cut()
			s.link.Up.Lose.Store(false)
			a.expect("sent")
			a.expect("round", 2*round+2, s.after(2*round+2))
		}
	})
}

func TestDamageOnTheWayIsRepaired(t *testing.T) {
	inBothSizes(t, func(s *scene) {
		s.serve(alone)
		a := s.join()
		s.train(a, 0, 1)
		middle := int64(s.size) * 5 / 2 // bytes into a vector, clear of any header
		for i, damage := range []func(){
			func() { s.link.Up.FlipAt.Store(s.link.Up.Bytes.Load() + middle) },
			func() { s.link.Down.FlipAt.Store(s.link.Down.Bytes.Load() + middle) },
			func() { s.link.Up.CutAt.Store(s.link.Up.Bytes.Load() + middle) },
			func() { s.link.Down.CutAt.Store(s.link.Down.Bytes.Load() + middle) },
		} {
			damage()
			s.train(a, i+1, i+2)
		}
		if c := s.daemon.Status("m").Clients["a"]; c.Refused[refusal.Checksum] != 1 || c.Refused[refusal.Malformed] > 0 {
			s.Errorf("the daemon refused %v, want one checksum", c.Refused)
		}
	})
}

// The model is larger than the backlog at which a broker drops messages.
func TestALargeTransferGoesOnWhereItBrokeOff(t *testing.T) {
	play(t, transports, []int{4_000_000}, func(s *scene) {
		if testing.Short() {
			s.Skip("moves 60 MB")
		}
		s.serve(alone)
		creds := transport.Credentials{URL: s.connect(), User: "a"}
		// Starting again would cost 15 MB each way. A cut loses only what the sockets hold, which can reach 10 MB.
		s.link.Down.CutAt.Store(15e6)
		s.link.Up.CutAt.Store(15e6)
		s.train(s.joinAs(creds), 0, 1)
		if up, down := s.link.Up.Bytes.Load(), s.link.Down.Bytes.Load(); s.link.Accepted.Load() < 3 || up > 29e6 || down > 45e6 {
			s.Errorf("16 MB up and 32 MB down, with a cut in each, took %d connections, %d bytes up and %d down", s.link.Accepted.Load(), up, down)
		}
	})
}

// The daemon holds more than it has acknowledged. So of the frames that are sent again, the first are refused and the
// last are taken, and where the refusal says to go on is out of date at once. A site must not chase it to the end.
func TestAnUploadThatIsCutOnASlowLinkFindsItsPlace(t *testing.T) {
	play(t, overNATS, []int{320_000}, func(s *scene) {
		if testing.Short() {
			s.Skip("takes as long as its link")
		}
		s.serve(alone)
		fast := startLink(s.T, s.address(), shaper.Shape{})
		s.link = startLink(s.T, s.address(), shaper.Shape{Mbits: 1.8}) // so that one batch at a time is under way
		a := s.joinAs(transport.Credentials{URL: "nats://" + fast.Address(), User: "a"})
		fast.Redirect(s.link.Address())
		s.link.Up.CutAt.Store(850_000)
		a.send("ramp")
		if n := s.daemon.Status("m").Clients["a"].Refused[refusal.OutOfOrder]; n > 1 {
			s.Errorf("it took %d refused frames to find where to go on", n)
		}
	})
}

// The frame takes longer than a client waits on an idle link, yet nothing may be asked for or sent twice.
func TestASlowLinkCarriesEachFrameOnce(t *testing.T) {
	play(t, transports, []int{transport.MaxFrameValues}, func(s *scene) {
		if testing.Short() {
			s.Skip("takes as long as its link")
		}
		s.shape = shaper.Shape{Mbits: 0.45}
		s.serve(pair + "timeout = '1h'")
		s.join().send("ramp")
		s.awaitGradient()
		if up, down := s.link.Up.Bytes.Load(), s.link.Down.Bytes.Load(); max(up, down) > 4*int64(s.size)+8000 {
			s.Errorf("a model of %d bytes took %d up and %d down", 4*s.size, up, down)
		}
	})
}

// Each failover must cost about as little as the first. A timeout that doubled each time would outlast the test.
func TestASiteMovesOnFromServersThatAreGone(t *testing.T) {
	everywhere(t, func(s *scene) {
		s.serve(alone)
		var links []*shaper.Link
		urls := []string{s.transport + "://" + daemontest.FreeAddress(s.T)}
		for range 2 {
			links = append(links, startLink(s.T, s.address(), s.shape))
			urls = append(urls, s.transport+"://"+links[len(links)-1].Address())
		}
		a := s.joinAs(transport.Credentials{URL: strings.Join(urls, ", "), User: "a"})
		for round := range 8 {
			links[round%2].Redirect("")
			links[1-round%2].Redirect(s.address())
			s.train(a, round, round+1)
		}
	})
}
