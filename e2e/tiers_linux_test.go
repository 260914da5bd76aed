package e2e

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/sim/classify"
	"github.com/robustgd/robustgd/internal/sim/digits"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/optim"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

var fullTiers = flag.Bool("tiers", false, "train through ten gateways of 100 devices each")

const tiersRidge = 1e-4

// tiers is a cloud above gateways above devices, each of which has its own share of the digits.
type tiers struct {
	gateways, devices, liars, rounds int // devices and liars are per gateway
	attacked                         bool
}

// lie corrupts a gradient. Under gateway 0 every device lies in the same way, so that its aggregate does too.
func (f tiers) lie(gateway, device int, gradient []float32, rng *rand.Rand) {
	switch {
	case !f.attacked:
	case gateway == 0:
		simd.Scale(gradient, gradient, -100)
	case device >= f.liars:
	case device%2 == 0:
		simd.Scale(gradient, gradient, -40)
	default:
		for i := range gradient {
			gradient[i] = float32(10 * rng.NormFloat64())
		}
	}
}

// train returns the held-out accuracy of the final parameters, as the last device received them.
func (f tiers) train(t *testing.T) float64 {
	train, test := digits.Load()
	model := classify.Softmax{Data: train, Ridge: tiersRidge}
	shares, err := train.Even(f.gateways*f.devices, rand.New(rand.NewPCG(1, 1)))
	must.OK(t, err)
	// Full rounds make the result depend on the seeds alone, however busy the machine is.
	fleet := func(clients, tolerate int) string {
		return fmt.Sprintf("size = %d\nclients = %d\nmin_clients = %[2]d\ntolerate = %d\n", model.Size(), clients, tolerate)
	}
	cloud := prepare(t, "", fleet(f.gateways, 1)+fmt.Sprintf("rounds = %d\noptimizer = {method = 'agd', step = 1}", f.rounds))
	processes, daemons := []*daemontest.Process{cloud.Serve()}, []*daemontest.Daemon{cloud}

	var final []float32
	devices, ctx := errgroup.WithContext(t.Context())
	for g := range f.gateways {
		gateway := prepare(t, "", fleet(f.devices, f.liars)+upstreamOf(t, cloud, fmt.Sprint("gateway-", g)))
		processes, daemons = append(processes, gateway.Serve()), append(daemons, gateway)
		operator := gateway.Admin()
		for d := range f.devices {
			creds, err := operator.Enrol(ctx, admin.ClientsRequest{Action: admin.Add, Name: fmt.Sprint("device-", d), Role: transport.RoleClient})
			must.OK(t, err)
			rng, share := rand.New(rand.NewPCG(uint64(g), uint64(d))), shares[g*f.devices+d]
			devices.Go(func() error {
				params, err := runDevice(ctx, creds, func(gradient, params []float32) {
					model.Gradient(gradient, params, share)
					f.lie(g, d, gradient, rng)
				})
				if g == f.gateways-1 && d == f.devices-1 {
					final = params
				}
				return err
			})
		}
		operator.Close()
	}
	must.OK(t, devices.Wait())

	for i, d := range daemons {
		f.judge(t, i-1, d.Status("m"), processes[i])
	}
	for _, p := range processes {
		must.OK(t, p.End(syscall.SIGTERM))
	}
	return classify.Softmax{Data: test}.Accuracy(final)
}

func runDevice(ctx context.Context, creds transport.Credentials, compute func(gradient, params []float32)) ([]float32, error) {
	c, err := client.Connect(ctx, "m", creds, &client.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	for round, err := range c.Rounds(ctx) {
		if err != nil {
			return nil, err
		}
		gradient := make([]float32, len(round.Params))
		compute(gradient, round.Params)
		if err := round.Send(ctx, gradient); err != nil {
			return nil, err
		}
	}
	return c.Params(), nil
}

// judge checks whom a daemon blames, and logs what it cost. The cloud is gateway -1.
func (f tiers) judge(t *testing.T, gateway int, s admin.Status, p *daemontest.Process) {
	who, clients, liars := fmt.Sprint("gateway ", gateway), f.devices, map[string]bool{}
	for d := range f.liars {
		liars[fmt.Sprint("device-", d)] = f.attacked
	}
	if gateway < 0 {
		who, clients, liars = "the cloud", f.gateways, map[string]bool{"gateway-0": f.attacked}
	}
	if s.Steps != uint64(f.rounds) || s.KnownClients != clients {
		t.Errorf("%s took %d steps with %d clients", who, s.Steps, s.KnownClients)
	}
	var caught, wronged int
	for name, c := range s.Clients {
		switch {
		case c.Suspect && liars[name]:
			caught++
		case c.Suspect:
			wronged++
		}
	}
	if f.attacked && gateway != 0 && caught == 0 {
		t.Errorf("%s suspects none of its liars", who)
	}
	proc, err := procfs.NewProc(p.Pid)
	must.OK(t, err)
	stat, err := proc.Stat()
	must.OK(t, err)
	t.Logf("%s: %.2f ms of CPU a round, %.0f MB at the peak; suspects %d liars and %d others",
		who, 1000*stat.CPUTime()/float64(f.rounds), float64(measure(t, p).peakRSS)/1e6, caught, wronged)
}

// pooledAccuracy is that of the same steps on all the data in one place. A robust rule costs an honest fleet
// something too, so a clean run alone would be too kind a standard.
func pooledAccuracy(t *testing.T, rounds int) float64 {
	train, test := digits.Load()
	model := classify.Softmax{Data: train, Ridge: tiersRidge}
	engine, err := robustgd.New(robustgd.Settings{Size: model.Size(), Clients: 1, Aggregator: "mean", Optimizer: optim.Settings{Method: "agd", Step: 1}}, nil)
	must.OK(t, err)
	gradient := make([]float32, model.Size())
	for range rounds {
		model.Gradient(gradient, engine.Params(), train.All())
		must.OK(t, engine.Step([]robustgd.Gradient{{Client: "all", Round: engine.Round(), Values: gradient}}))
	}
	return classify.Softmax{Data: test}.Accuracy(engine.Params())
}

func TestTiersLearnAsWellUnderAttack(t *testing.T) {
	t.Parallel()
	f := tiers{gateways: 4, devices: 6, liars: 1, rounds: 80}
	if *fullTiers {
		f = tiers{gateways: 10, devices: 100, liars: 10, rounds: 300}
	}
	clean := f.train(t)
	f.attacked = true
	attacked := f.train(t)
	pooled := pooledAccuracy(t, f.rounds)
	t.Logf("accuracy: %.1f%% pooled, %.1f%% clean, %.1f%% attacked", 100*pooled, 100*clean, 100*attacked)
	if clean < 0.9 || attacked < max(clean, pooled)-0.02 {
		t.Error("the attack costs more than two points, or the clean run has not learnt")
	}
}
