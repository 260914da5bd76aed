package client_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/time/rate"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

func TestARestartCostsNoComputation(t *testing.T) {
	inBothSizes(t, func(t *testing.T, size int) {
		d := daemontest.Start(t, model(size, 2, "rounds = 2"))
		a, creds := enrolAndJoin(t, d, "a"), d.Enrol("b", transport.RoleClient)
		done := a.train(nil)
		awaitHave(t, d, 1)
		d.Stop()
		a.awaitLog("cannot reach the broker")
		d.Start()
		awaitHave(t, d, 1)
		check(t, errors.Join(<-join(t, creds).train(nil), <-done))
		a.expect(2, 2)
	})
}

func TestStartsBeforeItsDaemon(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, model(3, 1, "rounds = 1"))
	p := newProxy(t, d.Enrol("a", transport.RoleClient), rate.Inf)
	d.Stop()
	started := make(chan (<-chan error), 1)
	time.AfterFunc(200*time.Millisecond, func() { started <- d.Launch() })
	a := join(t, p.creds)
	check(t, errors.Join(<-<-started, <-a.train(nil)))
	a.expect(1, 1)
}

func externalBroker(t *testing.T) string {
	t.Helper()
	broker, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, MaxPayload: 50_000})
	check(t, err)
	broker.Start()
	t.Cleanup(broker.Shutdown)
	daemontest.Eventually(t, "the broker listens", func() bool { return broker.ReadyForConnections(time.Second) })
	return broker.ClientURL()
}

// A second daemon plays the first after a power cut: it is at the same round, with a last parameter of its own.
func TestRecomputesIfTheRoundHasOtherParameters(t *testing.T) {
	inBothSizes(t, func(t *testing.T, size int) {
		start := make([]float32, size)
		start[size-1] = 7
		path := filepath.Join(t.TempDir(), "start.json")
		check(t, os.WriteFile(path, jsonx.Marshal(start), 0o600))
		first, second := model(size, 2, ""), model(size, 1, fmt.Sprintf("rounds = 1\ninit = %q", path))

		// The gradient is the parameters, so only one that was taken at the second daemon's brings those to zero.
		run := func(t *testing.T, a *member, d *daemontest.Daemon, computing bool, powerCut func()) {
			began, proceed := make(chan struct{}, 2), make(chan struct{})
			done := a.train(func(r *client.Round) []float32 {
				began <- struct{}{}
				if computing {
					<-proceed
				}
				return slices.Clone(r.Params)
			})
			if <-began; !computing {
				awaitHave(t, d, 1)
			}
			powerCut()
			close(proceed)
			check(t, <-done)
			a.expect(0, 2)
		}
		for name, computing := range map[string]bool{"while computing": true, "after sending": false} {
			t.Run(name, func(t *testing.T) {
				const anonymous = "nats.anonymous = true\n"
				d := daemontest.Start(t, anonymous+first)
				p := newProxy(t, transport.Credentials{URL: d.URL(), User: "a"}, rate.Inf)
				run(t, join(t, p.creds), d, computing, func() { p.redirect(t, daemontest.Start(t, anonymous+second).URL()) })
			})
			t.Run(name+" behind an external broker", func(t *testing.T) {
				url := externalBroker(t)
				external := fmt.Sprintf("nats.url = %q\n", url)
				d := daemontest.Start(t, external+first)
				run(t, join(t, transport.Credentials{URL: url, User: "a"}), d, computing, func() {
					d.Stop()
					daemontest.Start(t, external+second)
				})
			})
		}
	})
}

// Once the daemon has moved on, the parameters of a late gradient can no longer be compared.
func TestALateGradientCountsOnlyWhereItWasTaken(t *testing.T) {
	t.Parallel()
	for name, replaced := range map[string]bool{"after a reconnect": false, "after a restore": true} {
		t.Run(name, func(t *testing.T) {
			config := "nats.anonymous = true\n" + model(3, 1, "max_staleness = 5")
			d := daemontest.Start(t, config)
			p := newProxy(t, transport.Credentials{URL: d.URL(), User: "a"}, rate.Inf)
			a := join(t, p.creds)
			for round, err := range a.Rounds(bounded(t)) {
				check(t, err)
				want := uint64(2)
				if replaced {
					d, want = daemontest.Start(t, config), 1
				}
				daemontest.Dial(t, transport.Credentials{URL: d.URL()}).Say("m.grad.b", "[1, 2, 3]")
				p.redirect(t, d.URL())
				check(t, round.Send(bounded(t), ramp(3)))
				if info, err := a.Info(bounded(t)); err != nil || info.Round != want {
					t.Errorf("round %d is open, want %d (%v)", info.Round, want, err)
				}
				break
			}
		})
	}
}

func TestAListOfTensorsBeyondThePayloadLimitIsAnError(t *testing.T) {
	t.Parallel()
	var layout modelfile.Layout
	for i := range 1000 {
		layout.Tensors = append(layout.Tensors, modelfile.Tensor{Name: fmt.Sprintf("%050d", i), Type: "float32", Offset: i})
	}
	path, url := filepath.Join(t.TempDir(), "start.safetensors"), externalBroker(t)
	check(t, modelfile.Write(path, make([]float64, 1000), layout))
	daemontest.Start(t, fmt.Sprintf("nats.url = %q\n", url)+model(1000, 1, fmt.Sprintf("init = %q", path)))
	if _, err := client.Connect(bounded(t), "m", transport.Credentials{URL: url, User: "a"}, nil); !errors.Is(err, refusal.TooLarge) {
		t.Errorf("got %v, want too_large", err)
	}
}

func TestWaitsThroughAPause(t *testing.T) {
	inBothSizes(t, func(t *testing.T, size int) {
		d := daemontest.Start(t, model(size, 1, "rounds = 3"))
		a := enrolAndJoin(t, d, "a")
		done := a.train(func(r *client.Round) []float32 {
			if r.Number == 1 {
				control(t, d, admin.Pause, "")
			}
			return ramp(size)
		})
		a.awaitLog("paused")
		control(t, d, admin.Resume, "")
		check(t, <-done)
		a.expect(3, 3)
	})
}

func TestComputesNothingDuringAQuarantine(t *testing.T) {
	t.Parallel()
	const size = 100
	d := daemontest.Start(t, fmt.Sprintf("[model.m]\nsize = %d\nclients = 5\ntimeout = '1s'\noptimizer.step = 1e-6\nbudget.on_suspect = 'quarantine'", size))
	var liar *member
	for i := range 5 {
		liar = enrolAndJoin(t, d, fmt.Sprint("c", i))
		liar.train(func(r *client.Round) []float32 {
			time.Sleep(time.Duration(1+i*i) * time.Millisecond / 4) // so a newer round always awaits the liar
			gradient := ramp(size)
			if gradient[i] += 10; i == 4 {
				gradient[r.Number%size] = 1e9
			}
			return gradient
		})
	}
	liar.awaitLog("quarantined")
	computed, round := liar.computed.Load(), d.Status("m").Round
	daemontest.Eventually(t, "the others go on", func() bool { return d.Status("m").Round > round+20 })
	if liar.computed.Load() != computed {
		t.Error("the client computed gradients that nobody would take")
	}
	control(t, d, admin.Release, "c4")
	daemontest.Eventually(t, "the client rejoins", func() bool { return liar.computed.Load() > computed })
}

func TestMendsDamageOnTheWay(t *testing.T) {
	inBothSizes(t, func(t *testing.T, size int) {
		size = max(size, 1000)
		middle := int64(size) * 5 / 2 // bytes into a vector, clear of any header
		if size == fourFrames {
			middle += 30_000
		}
		for name, c := range map[string]struct {
			damage func(*proxy)
			code   refusal.Code
		}{
			"a flipped bit going up":   {func(p *proxy) { p.up.flipAt.Store(p.up.bytes.Load() + middle) }, refusal.Checksum},
			"a flipped bit going down": {damage: func(p *proxy) { p.down.flipAt.Store(p.down.bytes.Load() + middle) }},
			"a cut going up":           {damage: func(p *proxy) { p.up.cutAt.Store(p.up.bytes.Load() + middle) }},
			"a cut going down":         {damage: func(p *proxy) { p.down.cutAt.Store(p.down.bytes.Load() + middle) }},
		} {
			t.Run(name, func(t *testing.T) {
				d := daemontest.Start(t, model(size, 1, "rounds = 3"))
				p := newProxy(t, d.Enrol("a", transport.RoleClient), rate.Inf)
				a := join(t, p.creds)
				check(t, <-a.train(func(r *client.Round) []float32 {
					if r.Number == 1 {
						c.damage(p)
					}
					return ramp(size)
				}))
				a.expect(3, 3)
				if c.code != "" && d.Status("m").Clients["a"].Refused[c.code] != 1 {
					t.Errorf("the daemon did not refuse one frame as %s", c.code)
				}
			})
		}
	})
}

func TestACrowdedRoundIsTriedAgain(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, model(fourFrames, 1, "max_staleness = 100\nrounds = 24"))
	var ends []<-chan error
	var a *member
	for i := range 6 { // there is room for two transfers
		a = enrolAndJoin(t, d, fmt.Sprint("c", i))
		ends = append(ends, a.train(nil))
	}
	for _, end := range ends {
		check(t, <-end)
	}
	a.expect(24, int(a.computed.Load()))
}

// Each frame takes longer than the client waits on an idle link, yet nothing may be asked for or sent twice.
func TestASlowLinkCarriesEachFrameOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("takes as long as its link")
	}
	t.Parallel()
	const size, bytesPerSecond = transport.MaxFrameValues + 100, 56_000
	d := daemontest.Start(t, model(size, 2, "timeout = '1h'"))
	p := newProxy(t, d.Enrol("a", transport.RoleClient), bytesPerSecond)
	a := join(t, p.creds)
	for round, err := range a.Rounds(bounded(t)) {
		check(t, err)
		check(t, round.Send(bounded(t), ramp(size)))
		break
	}
	awaitHave(t, d, 1)
	if up, down := p.up.bytes.Load(), p.down.bytes.Load(); max(up, down) > 4*size+5000 || p.accepted.Load() != 1 {
		t.Errorf("a model of %d bytes took %d up, %d down and %d connections", 4*size, up, down, p.accepted.Load())
	}
}

// The model is larger than the backlog at which the broker drops messages.
func TestALargeTransferGoesOnWhereItBrokeOff(t *testing.T) {
	if testing.Short() {
		t.Skip("takes as long as its link")
	}
	t.Parallel()
	d := daemontest.Start(t, model(5_000_000, 1, "rounds = 1"))
	p := newProxy(t, d.Enrol("a", transport.RoleClient), 40e6)
	p.down.cutAt.Store(15e6)
	p.up.cutAt.Store(15e6)
	a := join(t, p.creds)
	check(t, <-a.train(nil))
	if a.expect(1, 1); p.accepted.Load() != 3 || p.up.bytes.Load() > 25e6 || p.down.bytes.Load() > 45e6 {
		t.Errorf("20 MB up and 40 MB down, with a cut in each, took %d connections, %d bytes up and %d down",
			p.accepted.Load(), p.up.bytes.Load(), p.down.bytes.Load())
	}
}
