package mqtt_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

// BenchmarkRound times whole rounds with the default defences. The paho clients share the daemon's process.
func BenchmarkRound(b *testing.B) {
	for _, c := range []struct{ clients, size int }{{10, 1000}, {200, 50}} {
		b.Run(fmt.Sprintf("clients=%d/values=%d", c.clients, c.size), func(b *testing.B) {
			d := daemontest.Start(b, fmt.Sprintf("nats.mqtt = '127.0.0.1:0'\n[model.m]\nsize = %d\nclients = %d\noptimizer.step = 0.01", c.size, c.clients))
			random, received := rand.New(rand.NewPCG(1, 2)), make(chan paho.Message, 2*c.clients)
			var answers []func(round uint64)
			for i := range c.clients {
				s := join(b, d.Enrol(fmt.Sprint("sensor-", i), transport.RoleClient))
				gradient := make([]float32, c.size)
				for j := range gradient {
					gradient[j] = 1 + float32(random.NormFloat64())
				}
				answers = append(answers, func(round uint64) {
					s.Publish("robustgd/m/grad/"+s.name, 0, false, transport.Frame{Round: round, Total: c.size, Values: gradient}.Append(nil))
				})
				must.OK(b, await(s.Subscribe("robustgd/m/params", 0, func(_ paho.Client, m paho.Message) { received <- m })))
			}
			for round := uint64(0); b.Loop(); round++ {
				for _, answer := range answers {
					answer(round)
				}
				for waiting := c.clients; waiting > 0; {
					if params, _ := transport.ParseFrame((<-received).Payload()); params.Round > round {
						waiting--
					}
				}
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "rounds/s")
		})
	}
}
