package recovery

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/shaper"
	"github.com/robustgd/robustgd/transport"
)

func TestMain(m *testing.M) {
	if os.Getenv(goSiteVariable) != "" {
		if err := runGoSite(context.Background(), os.Args[1]); err != nil {
			fmt.Println("error", err)
		}
		return
	}
	daemontest.Main(m)
}

const (
	oneFrame   = 1000
	manyFrames = transport.MaxFrameValues + 5000
)

var (
	languages  = []string{"go", "python"}
	transports = []string{"nats", "http"}
)

// scene is one run of a scenario: a daemon, and a site behind a link.
type scene struct {
	*testing.T
	language, transport string
	size                int
	shape               shaper.Shape

	daemon *daemontest.Daemon
	link   *shaper.Link
}

// play runs a scenario in each language, over each of some transports, at each of some sizes.
func play(t *testing.T, over []string, sizes []int, scenario func(*scene)) {
	t.Parallel()
	for _, language := range languages {
		for _, transport := range over {
			for _, size := range sizes {
				t.Run(fmt.Sprint(language, "/", transport, "/", size), func(t *testing.T) {
					if t.Parallel(); language == "python" {
						needPython(t)
					}
					scenario(&scene{T: t, language: language, transport: transport, size: size})
				})
			}
		}
	}
}

func everywhere(t *testing.T, scenario func(*scene)) { play(t, transports, []int{oneFrame}, scenario) }

func inBothSizes(t *testing.T, scenario func(*scene)) {
	play(t, transports, []int{oneFrame, manyFrames}, scenario)
}

// model returns the config of a model "m" whose step subtracts the mean gradient, so that results can be foreseen.
func (s *scene) model(keys string) string {
	return fmt.Sprintf("[model.m]\nsize = %d\naggregator = 'mean'\noptimizer = {method = 'gd', step = 1}\n%s\n", s.size, keys)
}

// serve starts a daemon that takes any client on either transport, with these keys for its model.
func (s *scene) serve(keys string) { s.serveConfig("nats.anonymous = true\n" + s.model(keys)) }

// serveConfig starts a daemon. If there is a link already, it now leads there.
func (s *scene) serveConfig(config string) {
	s.Helper()
	s.daemon = startDaemon(s.T, config)
	if s.link != nil {
		s.link.Redirect(s.address())
	}
}

// startDaemon adds an HTTP listener to a config. Both listeners keep their ports over a restart.
func startDaemon(t *testing.T, config string) *daemontest.Daemon {
	t.Helper()
	d := daemontest.New(t, fmt.Sprintf("http.listen = %q\n", daemontest.FreeAddress(t))+config)
	if d.Config.NATS.URL == "" {
		d.Config.NATS.Listen = daemontest.FreeAddress(t)
	}
	d.Start()
	return d
}

func addressOf(d *daemontest.Daemon, transport string) string {
	if transport == "http" {
		return d.Config.HTTP.Listen
	}
	return d.Config.NATS.Listen
}

func (s *scene) address() string { return addressOf(s.daemon, s.transport) }

func startLink(t *testing.T, target string, shape shaper.Shape) *shaper.Link {
	t.Helper()
	link, err := shaper.Listen(target, shape)
	must.OK(t, err)
	t.Cleanup(link.Close)
	return link
}

// connect starts the scene's link, and returns its URL.
func (s *scene) connect() string {
	s.link = startLink(s.T, s.address(), s.shape)
	return s.transport + "://" + s.link.Address()
}

// join starts the site "a" behind the link, and waits until it has round 0.
func (s *scene) join() *site {
	s.Helper()
	return s.joinAs(transport.Credentials{URL: s.connect(), User: "a"})
}

func (s *scene) joinAs(creds transport.Credentials, env ...string) *site {
	s.Helper()
	a := startSite(s.T, s.language, creds, env...)
	a.expect("round", 0, s.after(0))
	return a
}

// ramps returns n times the vector 1, 2, 3..., in which a misplaced frame shows.
func (s *scene) ramps(n int) []float32 {
	values := make([]float32, s.size)
	for i := range values {
		values[i] = float32(n * (i + 1))
	}
	return values
}

// after returns the checksum of the parameters after so many steps down the ramp.
func (s *scene) after(steps int) uint32 { return checksum(s.ramps(-steps)) }

// train has a site that is in round from answer with ramps, until it is in round to.
func (s *scene) train(a *site, from, to int) {
	s.Helper()
	for round := from + 1; round <= to; round++ {
		a.answer("ramp")
		a.expect("round", round, s.after(round))
	}
}

// other sends a ramp as the client "b" to the open round, and returns once the daemon has dealt with it.
func (s *scene) other() {
	s.Helper()
	peer := daemontest.Dial(s.T, transport.Credentials{URL: s.daemon.URL()})
	defer peer.Close()
	daemontest.Eventually(s.T, "the other client's gradient is taken", func() bool {
		return peer.Say("m.grad.b", string(jsonx.Marshal(s.ramps(1)))).OK
	})
	peer.Ask("m.info.b", nil) // is answered after the step
}

func (s *scene) await(what string, holds func(admin.Status) bool) {
	s.Helper()
	awaitStatus(s.T, s.daemon, what, holds)
}

func awaitStatus(t *testing.T, d *daemontest.Daemon, what string, holds func(admin.Status) bool) {
	t.Helper()
	operator := d.Admin()
	defer operator.Close()
	daemontest.Eventually(t, what, func() bool {
		time.Sleep(10 * time.Millisecond)
		status, _, err := operator.Status(t.Context(), "m")
		return err == nil && holds(status)
	})
}

func (s *scene) awaitGradient() {
	s.Helper()
	s.await("the round holds a gradient", func(status admin.Status) bool { return status.Have == 1 })
}

func (s *scene) control(action admin.Action, client string) {
	s.Helper()
	operator := s.daemon.Admin()
	defer operator.Close()
	_, err := operator.Control(s.Context(), "m", admin.ControlRequest{Action: action, Client: client})
	must.OK(s.T, err)
}
