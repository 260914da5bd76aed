// Command clients is the speed benchmark's fleet of Go clients, which answer every round at once.
// It behaves as bench/compare/speed/clients.py does: see there for its input and output.
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

const tickInterval = 50 * time.Millisecond

type job struct {
	Model  string                  `json:"model"`
	Values int                     `json:"values"`
	Logins []transport.Credentials `json:"logins"`
}

func main() {
	var j job
	if err := json.UnmarshalRead(os.Stdin, &j); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("[%d]\n", os.Getpid())
	ended := make(chan error)
	for i := range j.Logins {
		go func() { ended <- j.answer(context.Background(), i) }()
	}
	log.Fatal(<-ended)
}

func (j job) answer(ctx context.Context, index int) error {
	gradient := honestGradient(index, j.Values)
	c, err := client.Connect(ctx, j.Model, j.Logins[index], nil)
	if err != nil {
		return err
	}
	defer c.Close()
	var lastTick time.Time
	for round, err := range c.Rounds(ctx) {
		if err != nil {
			return err
		}
		if index == 0 && time.Since(lastTick) >= tickInterval {
			lastTick = time.Now()
			fmt.Printf("[%d, %.6f]\n", round.Number, float64(lastTick.UnixMicro())/1e6)
		}
		if err := round.Send(ctx, gradient); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s has finished training", j.Model)
}

// honestGradient returns a common direction plus noise of the client's own. Equal vectors would pass for
// collusion, and would let the aggregation off lightly.
func honestGradient(index, size int) []float32 {
	common, own := rand.New(rand.NewPCG(0, 0)), rand.New(rand.NewPCG(1, uint64(index)))
	gradient := make([]float32, size)
	for i := range gradient {
		gradient[i] = float32(common.NormFloat64()+own.NormFloat64()) / 100
	}
	return gradient
}
