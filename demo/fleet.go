package demo

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/sim/classify"
	"github.com/robustgd/robustgd/internal/sim/digits"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

const (
	clients   = 10
	batchSize = 64
	ridge     = 1e-4
	seed      = 1
)

// attacks are what two of the clients do to their gradients from round attackFrom on.
var attacks = []struct {
	client  string
	story   string
	corrupt func(gradient []float32, rng *rand.Rand)
}{
	{"client-2", "now sends -40 times its gradient", func(g []float32, _ *rand.Rand) { simd.Scale(g, g, -40) }},
	{"client-7", "now sends noise", func(g []float32, rng *rand.Rand) {
		for i := range g {
			g[i] = float32(0.15 * rng.NormFloat64())
		}
	}},
}

func attackerNames() (names []string) {
	for _, a := range attacks {
		names = append(names, a.client)
	}
	return names
}

// fleet is the clients, each with its own share of the images.
type fleet struct {
	model, heldOut classify.Softmax
	shares         [][]int
	creds          [clients]transport.Credentials
}

func newFleet() (*fleet, error) {
	train, test := digits.Load()
	shares, err := train.Even(clients, rand.New(rand.NewPCG(seed, clients)))
	return &fleet{model: classify.Softmax{Data: train, Ridge: ridge}, heldOut: classify.Softmax{Data: test}, shares: shares}, err
}

func (f *fleet) enrol(ctx context.Context, operator *admin.Conn) (err error) {
	for i := 0; i < clients && err == nil; i++ {
		f.creds[i], err = operator.Enrol(ctx, admin.ClientsRequest{Action: admin.Add, Name: fmt.Sprint("client-", i), Role: transport.RoleClient})
	}
	return err
}

// train runs every client until the model has finished. The first shows each round's parameters to watch.
func (f *fleet) train(ctx context.Context, model string, attacked bool, watch func([]float32) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i := range clients {
		group.Go(func() error { return f.runClient(ctx, i, model, attacked, watch) })
	}
	return group.Wait()
}

func (f *fleet) runClient(ctx context.Context, i int, model string, attacked bool, watch func([]float32) error) error {
	c, err := client.Connect(ctx, model, f.creds[i], &client.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer c.Close()

	rng := rand.New(rand.NewPCG(seed, uint64(i)))
	batch, gradient := make([]int, batchSize), make([]float32, f.model.Size())
	for round, err := range c.Rounds(ctx) {
		if err == nil && i == 0 {
			err = watch(round.Params)
		}
		if err != nil {
			return err
		}
		classify.Sample(batch, f.shares[i], rng)
		loss := f.model.Gradient(gradient, round.Params, batch)
		for _, a := range attacks {
			if attacked && round.Number >= attackFrom && a.client == f.creds[i].User {
				a.corrupt(gradient, rng)
			}
		}
		if err := round.SendWithLoss(ctx, gradient, loss); err != nil {
			return err
		}
	}
	return nil
}
