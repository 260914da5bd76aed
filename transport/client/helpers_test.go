package client_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

const fourFrames = 4 * transport.MaxFrameValues // fills NATS's default payload

// model is the config of a model "m" whose step subtracts the mean gradient, so that results can be foreseen.
func model(size, clients int, more string) string {
	return fmt.Sprintf("[model.m]\nsize = %d\nclients = %d\nmin_clients = %[2]d\naggregator = 'mean'\noptimizer = {method = 'gd', step = 1}\n%s\n",
		size, clients, more)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bounded ends a test that hangs.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// ramp returns a gradient whose every value differs, so that a misplaced frame shows.
func ramp(size int) []float32 {
	values := make([]float32, size)
	for i := range values {
		values[i] = float32(i + 1)
	}
	return values
}

// member is a client whose log is kept.
type member struct {
	*client.Client
	t        *testing.T
	log      daemontest.Log
	computed atomic.Int64
}

func join(t *testing.T, creds transport.Credentials) *member {
	t.Helper()
	m := &member{t: t}
	var err error
	m.Client, err = client.Connect(bounded(t), "m", creds, &client.Options{Name: strings.TrimPrefix(creds.User, "relay-"), Logger: slog.New(slog.NewTextHandler(&m.log, nil))})
	check(t, err)
	t.Cleanup(m.Close)
	return m
}

func enrolAndJoin(t *testing.T, d *daemontest.Daemon, name string) *member {
	t.Helper()
	return join(t, d.Enrol(name, transport.RoleClient))
}

// train answers every round with a ramp in the background, and gives the error that ended the loop.
func (m *member) train() <-chan error {
	ctx, done := bounded(m.t), make(chan error, 1)
	go func() {
		defer close(done)
		for round, err := range m.Rounds(ctx) {
			if err == nil {
				m.computed.Add(1)
				gradient := ramp(len(round.Params))
				err = round.Send(ctx, gradient)
				clear(gradient) // both belong to the caller
				clear(round.Params)
			}
			if err != nil {
				done <- err
				return
			}
		}
	}()
	return done
}

func (m *member) awaitLog(text string) {
	m.t.Helper()
	daemontest.Eventually(m.t, "the client logs "+text, func() bool { return strings.Contains(m.log.String(), text) })
}

// expect checks that the model has moved by steps ramps, and how often the client had to compute one.
func (m *member) expect(steps, computed int) {
	m.t.Helper()
	if got := m.computed.Load(); got != int64(computed) || len(m.Params()) == 0 {
		m.t.Errorf("the client computed %d gradients, want %d; its log:\n%s", got, computed, m.log.String())
	}
	for i, got := range m.Params() {
		if want := -float32(steps * (i + 1)); got != want {
			m.t.Fatalf("parameter %d is %v, want %v", i, got, want)
		}
	}
}

func awaitHave(t *testing.T, d *daemontest.Daemon, have int) {
	t.Helper()
	operator := d.Admin()
	defer operator.Close()
	daemontest.Eventually(t, fmt.Sprint("the round holds ", have), func() bool {
		status, _, err := operator.Status(t.Context(), "m")
		return err == nil && status.Have == have
	})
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

const withHTTP = "http.listen = '127.0.0.1:0'\n"

// onEachTransport gives a test the way to choose one of the URLs in credentials.
func onEachTransport(t *testing.T, test func(t *testing.T, url func(transport.Credentials) string)) {
	t.Parallel()
	for name, url := range map[string]func(transport.Credentials) string{
		"nats": func(c transport.Credentials) string { return c.URL },
		"http": func(c transport.Credentials) string { return c.HTTP },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, url)
		})
	}
}
