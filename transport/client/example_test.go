package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

// A client fits a line to its own points.
func Example() {
	credentials, stop := startDaemon() // `robustgd serve`, and `robustgd client add site-a > site-a.json`
	defer stop()

	ctx := context.Background()
	c, err := client.ConnectFile(ctx, "line", credentials, nil)
	must(err)
	defer c.Close()

	points := [][2]float32{{-1, -1}, {0, 1}, {1, 3}}
	for round, err := range c.Rounds(ctx) {
		must(err)
		slope, intercept := round.Params[0], round.Params[1]
		gradient := make([]float32, 2)
		for _, p := range points {
			miss := slope*p[0] + intercept - p[1]
			gradient[0] += miss * p[0]
			gradient[1] += miss
		}
		must(round.Send(ctx, gradient))
	}
	fmt.Printf("y = %.2fx + %.2f\n", c.Params()[0], c.Params()[1])
	// Output: y = 2.00x + 1.00
}

// A device wakes, answers the open round, and goes back to sleep.
func ExampleRound_Send() {
	credentials, stop := startDaemon()
	defer stop()

	ctx := context.Background()
	c, err := client.ConnectFile(ctx, "line", credentials, nil)
	must(err)
	defer c.Close()

	for round, err := range c.Rounds(ctx) {
		must(err)
		if err := round.Send(ctx, []float32{0.5}); errors.Is(err, refusal.WrongSize) {
			fmt.Println(err)
		}
		must(round.Send(ctx, []float32{0.5, -1}))
		fmt.Println("answered round", round.Number)
		break
	}
	// Output:
	// wrong_size: the gradient has 1 values, but the model has 2
	// answered round 0
}

// startDaemon returns the path of a client's credentials.
func startDaemon() (credentials string, stop func()) {
	dir, err := os.MkdirTemp("", "robustgd-example-")
	must(err)
	cfg, err := config.Parse(filepath.Join(dir, "robustgd.toml"), []byte(`
		nats.listen = "127.0.0.1:0"
		model.line = {size = 2, clients = 1, rounds = 50, optimizer.step = 0.25}`))
	must(err)

	ctx, cancel := context.WithCancel(context.Background())
	ready, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		must(daemon.Run(ctx, cfg, zap.NewNop(), daemon.Hooks{Ready: func() { close(ready) }}))
		close(stopped)
	}()
	<-ready
	operator, err := admin.Dial(cfg)
	must(err)
	defer operator.Close()
	creds, err := operator.Enrol(ctx, admin.ClientsRequest{Action: admin.Add, Name: "site-a", Role: transport.RoleClient})
	must(err)
	credentials = filepath.Join(dir, "site-a.json")
	must(os.WriteFile(credentials, jsonx.Marshal(creds), 0o600))
	return credentials, func() {
		cancel()
		<-stopped
		must(os.RemoveAll(dir))
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
