package client_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

func TestTrainsToTheEndAtEveryFrameBoundary(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 16384, 16385, 65536, 65537, fourFrames, 12*65536 + 1} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			d := daemontest.Start(t, model(size, 2, "rounds = 4"))
			a, b := enrolAndJoin(t, d, "a"), join(t, d.Enrol("relay-b", transport.RoleRelay))
			doneA, doneB := a.train(), b.train()
			check(t, errors.Join(<-doneA, <-doneB))
			a.expect(4, 4)
			b.expect(4, 4)

			late := enrolAndJoin(t, d, "late")
			check(t, <-late.train())
			late.expect(4, 0)
		})
	}
}

func TestASmallModelCostsOneMessageEachWay(t *testing.T) {
	t.Parallel()
	const rounds = 200
	d := daemontest.Start(t, "nats.anonymous = true\n"+model(10, 1, fmt.Sprint("rounds = ", rounds)))
	spy, err := nats.Connect(d.URL())
	check(t, err)
	defer spy.Close()
	everything, err := spy.SubscribeSync(">")
	check(t, errors.Join(err, spy.Flush()))

	check(t, <-join(t, transport.Credentials{URL: d.URL(), User: "a"}).train())
	check(t, spy.Flush())
	count := 0
	for pending, _, _ := everything.Pending(); pending > 0; pending-- {
		msg, err := everything.NextMsgWithContext(bounded(t))
		check(t, err)
		if msg.Subject != transport.ParamsJSON.Subject("m") { // published for the spy alone
			count++
		}
	}
	if count < 2*rounds || count > 2*rounds+30 {
		t.Errorf("%d rounds took %d messages", rounds, count)
	}
}

func TestSaysWhatTheRoundIsWaitingFor(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, model(3, 5, ""))
	var m *member
	for _, name := range []string{"a", "b", "c"} {
		m = enrolAndJoin(t, d, name)
		m.train()
	}
	m.awaitLog("3 of 5")
}

func TestADeviceThatWakesTwiceInARoundComputesOnce(t *testing.T) {
	onEachTransport(t, func(t *testing.T, url func(transport.Credentials) string) {
		d := daemontest.Start(t, withHTTP+model(3, 2, "rounds = 2"))
		creds, other := d.Enrol("sensor", transport.RoleClient), daemontest.Dial(t, d.Enrol("b", transport.RoleClient))
		creds.URL = url(creds)
		other.Say("m.grad.b", "[1, 2, 3]")
		first := join(t, creds)
		for round, err := range first.Rounds(bounded(t)) {
			check(t, err)
			if check(t, round.Send(bounded(t), ramp(3))); round.Number == 1 {
				break
			}
		}
		first.Close()

		second := join(t, creds)
		done := second.train()
		second.awaitLog("1 of 2")
		other.Say("m.grad.b", "[1, 2, 3]")
		check(t, <-done)
		second.expect(2, 0)
	})
}

func TestBadGradientsAreErrorsAndCanBeFixed(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "[model.m]\nsize = 2\nclients = 1\nrounds = 1\noptimizer = {method = 'sapd', step = 1}")
	ctx, good := bounded(t), ramp(2)
	var kept *client.Round
	for round, err := range enrolAndJoin(t, d, "a").Rounds(ctx) {
		check(t, err)
		claiming := func(examples int) error {
			round.Examples = examples
			return round.SendWithLoss(ctx, good, 0.25)
		}
		for _, c := range []struct {
			err  error
			code refusal.Code
			text string
		}{
			{round.Send(ctx, ramp(1)), refusal.WrongSize, "1 values, but the model has 2"},
			{round.Send(ctx, []float32{1, float32(math.NaN())}), refusal.NonFinite, "value 1 of the gradient is NaN"},
			{round.SendWithLoss(ctx, good, 1e39), refusal.NonFinite, "the loss is 1e+39"},
			{round.Send(ctx, good), refusal.Malformed, "has no loss"},
			{claiming(-1), refusal.Malformed, "Examples is -1"},
		} {
			if !errors.Is(c.err, c.code) || !strings.Contains(c.err.Error(), c.text) {
				t.Errorf("got %v, want %s with %q", c.err, c.code, c.text)
			}
		}
		check(t, claiming(500))
		if round.SendWithLoss(ctx, good, 0.25) == nil {
			t.Error("a round was answered twice")
		}
		kept = round
	}
	if kept.Send(ctx, good) == nil {
		t.Error("a round was answered after the loop")
	}
	if loss := d.Status("m").Loss; loss != 0.25 {
		t.Errorf("the daemon has the loss %v, want 0.25", loss)
	}
}

func TestTwoOfThreeGoOnWhenTheThirdEndsOnNaN(t *testing.T) {
	onEachTransport(t, func(t *testing.T, url func(transport.Credentials) string) {
		d := daemontest.Start(t, withHTTP+"[model.m]\nsize = 2\nclients = 3\nrounds = 2\ntimeout = '50ms'\noptimizer.step = 1")
		creds := d.Enrol("broken", transport.RoleClient)
		creds.URL = url(creds)
		for round, err := range join(t, creds).Rounds(bounded(t)) {
			check(t, err)
			for range 2 {
				if err := round.Send(bounded(t), []float32{1, float32(math.NaN())}); !errors.Is(err, refusal.NonFinite) {
					t.Errorf("got %v, want non_finite", err)
				}
			}
			break
		}
		a, b := enrolAndJoin(t, d, "a").train(), enrolAndJoin(t, d, "b").train()
		check(t, errors.Join(<-a, <-b))
		if got := d.Status("m").Clients["broken"].Refused[refusal.NonFinite]; got != 1 {
			t.Errorf("the daemon has heard of %d gradients that were not finite, want one for the round", got)
		}
	})
}

func TestPlainHTTPToAnHTTPSListenerSaysSo(t *testing.T) {
	t.Parallel()
	creds := daemontest.Start(t, withHTTP+"http.tls = true\n"+model(3, 1, "")).Enrol("a", transport.RoleClient)
	_, err := client.Connect(bounded(t), "m", creds, &client.Options{URL: strings.Replace(creds.HTTP, "https", "http", 1)})
	if err == nil || !strings.Contains(err.Error(), "begin the URL with https://") {
		t.Errorf("got %v", err)
	}
}

func TestWhatOnlyTheUserCanFixIsAnError(t *testing.T) {
	onEachTransport(t, func(t *testing.T, url func(transport.Credentials) string) {
		config := withHTTP + "http.tls = true\nnats.tls = true\n" + model(3, 1, "") + "[model.other]\nsize = 1\nclients = 1\noptimizer.step = 1"
		d, stranger := daemontest.Start(t, config), daemontest.Start(t, config)
		good := d.Enrol("a", transport.RoleClient)
		with := func(change func(*transport.Credentials)) transport.Credentials {
			creds := good
			change(&creds)
			return creds
		}
		plain := daemontest.Start(t, withHTTP+model(3, 1, "")).Enrol("a", transport.RoleClient)
		for name, c := range map[string]struct {
			model, name string
			creds       transport.Credentials
			want        error
		}{
			"unknown model":  {"typo", "", good, refusal.UnknownModel},
			"wrong password": {"m", "", with(func(c *transport.Credentials) { c.Password = "guess" }), client.ErrCredentials},
			"no password":    {"m", "a", with(func(c *transport.Credentials) { c.User, c.Password = "", "" }), client.ErrCredentials},
			"another's name": {"m", "b", good, client.ErrPermission},
			"another model":  {"m", "", d.Enrol("c", transport.RoleClient, "other"), client.ErrPermission},
			"a monitor":      {"m", "", d.Enrol("d", transport.RoleMonitor), client.ErrPermission},
			"another's CA":   {"m", "", with(func(c *transport.Credentials) { c.CA = stranger.Enrol("a", transport.RoleClient).CA }), client.ErrCertificate},
			"no CA":          {"m", "", with(func(c *transport.Credentials) { c.CA = "" }), client.ErrCertificate},
			"no TLS": {"m", "", with(func(c *transport.Credentials) {
				c.URL, c.HTTP = strings.Replace(plain.URL, "nats", "tls", 1), strings.Replace(plain.HTTP, "http", "https", 1)
			}), client.ErrCertificate},
		} {
			connected, err := client.Connect(bounded(t), c.model, c.creds, &client.Options{Name: c.name, URL: url(c.creds)})
			if err == nil {
				err = <-(&member{Client: connected, t: t}).train()
				connected.Close()
			}
			if !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		}
	})
}

func TestABadNameOrURLIsAnErrorAtOnce(t *testing.T) {
	good := transport.Credentials{URL: "nats://" + daemontest.FreeAddress(t)}
	for _, url := range []string{"https://", "http://me:secret@[", "http://127.0.0.1:1," + good.URL} {
		_, err := client.Connect(bounded(t), "m", good, &client.Options{Name: "a", URL: url})
		if err == nil || !strings.Contains(err.Error(), "must be like") || strings.Contains(err.Error(), "secret") {
			t.Errorf("the URL %q: got %v", url, err)
		}
	}
	for _, names := range [][2]string{{"*", "a"}, {"m", "a.b"}, {"m", ""}} {
		_, err := client.Connect(bounded(t), names[0], transport.Credentials{URL: good.URL}, &client.Options{Name: names[1]})
		if err == nil || !strings.Contains(err.Error(), transport.NameRule) {
			t.Errorf("the names %q: got %v", names, err)
		}
	}
}

func TestTheLoopEndsOnRevocationCloseOrCancel(t *testing.T) {
	onEachTransport(t, func(t *testing.T, url func(transport.Credentials) string) {
		d := daemontest.Start(t, withHTTP+model(3, 4, ""))
		enrolled := func(name string) *member {
			creds := d.Enrol(name, transport.RoleClient)
			creds.URL = url(creds)
			return join(t, creds)
		}
		revoked, closed := enrolled("revoked"), enrolled("closed")
		doneRevoked, doneClosed := revoked.train(), closed.train()
		awaitHave(t, d, 2)
		operator := d.Admin()
		defer operator.Close()
		_, err := operator.Enrol(t.Context(), admin.ClientsRequest{Action: admin.Revoke, Name: "revoked"})
		check(t, err)
		if err := <-doneRevoked; !errors.Is(err, client.ErrCredentials) {
			t.Errorf("after a revocation: %v", err)
		}
		closed.Close()
		if err := <-doneClosed; !errors.Is(err, client.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for round, roundErr := range enrolled("cancelled").Rounds(ctx) {
			if err = roundErr; err == nil {
				check(t, round.Send(ctx, ramp(3)))
				time.AfterFunc(50*time.Millisecond, cancel) // while it waits for the others
			}
		}
		if !errors.Is(err, context.Canceled) {
			t.Errorf("after cancelling: %v", err)
		}
	})
}

func TestAWatchHearsOfALaterRoundAndOfTheEnd(t *testing.T) {
	onEachTransport(t, func(t *testing.T, url func(transport.Credentials) string) {
		d := daemontest.Start(t, withHTTP+model(3, 1, "rounds = 4"))
		creds, other := d.Enrol("a", transport.RoleClient), daemontest.Dial(t, d.Enrol("b", transport.RoleClient))
		creds.URL = url(creds)
		var stepping sync.WaitGroup
		step := func() {
			time.Sleep(20 * time.Millisecond)
			other.Say("m.grad.b", "[1, 2, 3]")
		}
		a := join(t, creds)
		for round, err := range a.Rounds(bounded(t)) {
			check(t, err)
			ctx, cancel := context.WithCancel(bounded(t))
			want, late := context.Canceled, false
			switch round.Number {
			case 0, 1: // the gradient is ready in time
				time.AfterFunc(20*time.Millisecond, cancel)
			case 2:
				stepping.Go(step)
			case 3:
				want = nil
				stepping.Go(step)
			}
			err := round.Watch(ctx, func() { late = true; cancel() })
			stepping.Wait()
			cancel()
			if !errors.Is(err, want) || late != (round.Number == 2) {
				t.Fatalf("round %d: got %v, and late is %t", round.Number, err, late)
			}
			check(t, round.Send(bounded(t), ramp(3)))
		}
		a.expect(4, 0)
	})
}

func TestACrowdedRoundIsTriedAgain(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, model(fourFrames, 1, "max_staleness = 100\nrounds = 24"))
	var ends []<-chan error
	var a *member
	for i := range 6 { // there is room for two transfers
		a = enrolAndJoin(t, d, fmt.Sprint("c", i))
		ends = append(ends, a.train())
	}
	for _, end := range ends {
		check(t, <-end)
	}
	a.expect(24, int(a.computed.Load()))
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
