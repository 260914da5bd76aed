package e2e

import (
	"flag"
	"fmt"
	"log/slog"
	"sync"
	"testing"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

var largeSize = flag.Int("large", 25_000_000, "values in the model of BenchmarkLargeModel")

// BenchmarkLargeModel trains with ten clients under the broker's default limits, and reports the memory against what `check` prints.
func BenchmarkLargeModel(b *testing.B) {
	const clients, rounds = 10, 5
	d := prepare(b, "", fmt.Sprintf("size = %d\nclients = %d\nmin_clients = %[2]d\nrounds = %d\noptimizer = {method = 'gd', step = 0.5}", *largeSize, clients, rounds))
	process := d.Serve()
	var fleet sync.WaitGroup
	for i := range clients {
		c, err := client.Connect(b.Context(), "m", d.Enrol(fmt.Sprint("c", i), transport.RoleClient), &client.Options{Logger: slog.New(slog.DiscardHandler)})
		must.OK(b, err)
		defer c.Close()
		fleet.Go(func() {
			for round, err := range c.Rounds(b.Context()) {
				if err == nil {
					for j := range round.Params { // the gradient of a bowl whose bottom is near 1
						round.Params[j] -= 1 + float32((i+j)%clients)/1000
					}
					err = round.Send(b.Context(), round.Params)
				}
				if err != nil {
					b.Error(err)
				}
			}
			if last := c.Params()[*largeSize-1]; last < 0.95 || last > 1 {
				b.Errorf("the last parameter ends at %v", last)
			}
		})
	}
	b.ResetTimer()
	fleet.Wait()

	usual, most := daemon.Memory(d.Config)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(b.Elapsed().Seconds()/rounds, "s/round")
	b.ReportMetric(float64(measure(b, process).peakRSS)/1e6, "peak-MB")
	b.ReportMetric(float64(usual)/1e6, "check-usual-MB")
	b.ReportMetric(float64(most)/1e6, "check-MB")
}
