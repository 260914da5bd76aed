package recovery

// These scenarios are about how much a site sends and is sent.

import (
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/shaper"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

func TestASiteThatIsAwayIsSentNoBacklog(t *testing.T) {
	play(t, transports, []int{10_000}, func(s *scene) {
		s.serve(alone)
		a := s.join()
		a.send("ramp")
		s.await("its gradient is used", func(status admin.Status) bool { return status.Round == 1 })
		for range 19 {
			s.other()
		}
		a.say("next")
		if !strings.HasPrefix(a.line(), "round 20 ") { // so soon after sending, it may take what has come for the newest
			a.say("next")
			a.expect("round", 20, s.after(20))
		}
		if models := s.link.Down.Bytes.Load() / int64(4*s.size); models > 4 {
			s.Errorf("it was sent %d models", models)
		}
	})
}

func TestADownloadOutlastsItsRound(t *testing.T) {
	play(t, transports, []int{manyFrames}, func(s *scene) {
		s.shape = shaper.Shape{Mbits: 2}
		s.serve(alone)
		a := startSite(s.T, s.language, transport.Credentials{URL: s.connect(), User: "a"})
		daemontest.Eventually(s.T, "the download begins", func() bool { return s.link.Down.Bytes.Load() > 10_000 })
		s.link.Down.Hold()
		s.other()
		s.link.Down.Release()
		a.expect("round", 0, s.after(0))
	})
}

func TestASiteTriesAgainWhenThereIsNoRoom(t *testing.T) {
	play(t, transports, []int{manyFrames}, func(s *scene) {
		s.serve(alone + "timeout = '1h'")
		a, others := s.join(), daemontest.Dial(s.T, transport.Credentials{URL: s.daemon.URL()})
		begun := transport.Frame{Total: s.size, Values: []float32{1}, Ack: true}.Append(nil)
		others.Say("m.grad.b", string(begun)) // two transfers take all the room that a round of one has
		others.Say("m.grad.c", string(begun))
		a.say("ramp", "next")
		s.await("the site is turned away", func(status admin.Status) bool { return status.Clients["a"].Refused[refusal.Busy] > 0 })
		others.Say("m.grad.b", "[]") // which ends its transfer
		a.expect("sent")
		a.expect("round", 1, s.after(1))
	})
}

// Servers close idle connections, and that is no news.
func TestAConnectionThatClosesWhileASiteComputesCostsNothing(t *testing.T) {
	play(t, overHTTP, []int{10_000}, func(s *scene) {
		s.serve(alone)
		a := s.join()
		for round := range 3 {
			s.link.Cut()
			daemontest.Eventually(s.T, "the connection ends", func() bool { return s.link.Open.Load() == 0 })
			s.train(a, round, round+1)
		}
		if models := s.link.Up.Bytes.Load() / int64(4*s.size); models != 3 || strings.Contains(a.log.String(), "cannot reach") {
			s.Errorf("three gradients took the bytes of %d", models)
		}
	})
}

// trainCompressed has a site answer some rounds. It must then hold what a newcomer gets, who fetches the parameters whole.
func (s *scene) trainCompressed(a *site, rounds int, beforeEach func()) {
	s.Helper()
	var held string
	for range rounds {
		beforeEach()
		a.answer("noise")
		held = a.line()
	}
	startSite(s.T, s.language, transport.Credentials{URL: s.transport + "://" + s.address(), User: "b"}).expect(held)
}

func TestACompressedRoundTakesFewBits(t *testing.T) {
	for compression, bits := range map[string]float64{"4bit": 4.2, "bfloat16": 16.1} {
		t.Run(compression, func(t *testing.T) {
			play(t, transports, []int{150_001}, func(s *scene) {
				s.serve(alone + "compression = '" + compression + "'")
				a := s.join()
				before := s.link.Down.Bytes.Load()
				const rounds = 8
				s.trainCompressed(a, rounds, func() {})
				moved := s.link.Up.Bytes.Load() + s.link.Down.Bytes.Load() - before
				if each := 8 * float64(moved) / float64(2*rounds*s.size); each > 1.1*bits {
					s.Errorf("a value took %.1f bits", each)
				}
			})
		})
	}
}

func TestADifferenceGoesOnWhereItBrokeOff(t *testing.T) {
	play(t, transports, []int{150_001}, func(s *scene) {
		s.serve(alone + "compression = 'bfloat16'")
		s.trainCompressed(s.join(), 3, func() {
			s.link.Up.CutAt.Store(s.link.Up.Bytes.Load() + 280_000)
			s.link.Down.CutAt.Store(s.link.Down.Bytes.Load() + 280_000)
		})
		if n, down := s.link.Accepted.Load(), s.link.Down.Bytes.Load(); n < 3 || down > 1_800_000 {
			s.Errorf("the model and three differences, 1.5 MB, took %d connections and %d bytes", n, down)
		}
	})
}
