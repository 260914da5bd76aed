package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
)

var soakRounds = flag.Int("soak", 1000, "rounds of the soak")

// holdings is what a daemon must not gather more and more of.
type holdings struct {
	goroutines, descriptors, series int
	diskMB, residentMB              float64
}

func holdingsOf(t *testing.T, d *daemontest.Daemon, process *daemontest.Process) (h holdings) {
	response, err := http.Get(fmt.Sprint(d.Await("ready")["http"], "/metrics"))
	must.OK(t, err)
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	must.OK(t, err)
	for _, family := range families {
		h.series += len(family.GetMetric())
	}
	must.OK(t, filepath.Walk(d.Config.StateDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil { // or else it is a checkpoint that has just been thinned out
			h.diskMB += float64(info.Size()) / 1e6
		}
		return nil
	}))
	used := measure(t, process)
	h.goroutines, h.descriptors, h.residentMB = int(families["go_goroutines"].GetMetric()[0].GetUntyped().GetValue()), used.descriptors, float64(used.rss)/1e6
	if h.goroutines == 0 {
		t.Fatal("the metrics have no count of goroutines")
	}
	return h
}

// Of five clients, one has a new name each round, one lies now and then, and all reconnect every hundred rounds.
// Memory and disk are only reported: they level off once 100,000 names are known, which takes the full soak.
func TestASoakWithChurningClientsLevelsOff(t *testing.T) {
	t.Parallel()
	d := prepare(t, "anonymous = true\n[http]\nlisten = '127.0.0.1:0'", "size = 50\nclients = 5\nmin_clients = 5\noptimizer.step = 0.1")
	process, random, gradient := d.Serve(), rand.New(rand.NewPCG(1, 2)), make([]float32, 50)
	var first holdings
	for round := uint64(0); round < uint64(*soakRounds); {
		p := dial(t, d)
		params := p.Watch("m.params")
		for range 100 {
			for _, name := range []string{"a", "b", "c", "liar", fmt.Sprint("new", round)} {
				for i := range gradient {
					if gradient[i] = float32(random.NormFloat64()); name == "liar" && round%2000 < 20 {
						gradient[i] *= 1000
					}
				}
				must.OK(t, send(p, name, round, gradient))
			}
			round++
			p.AwaitRound(params, round)
		}
		if p.Close(); round%uint64(*soakRounds/10) != 0 {
			continue
		}
		now := holdingsOf(t, d, process)
		if t.Logf("round %d: %+v", round, now); first == (holdings{}) {
			first = now
		}
		const stillClosing = 8
		if now.goroutines > first.goroutines+stillClosing || now.descriptors > first.descriptors+stillClosing || now.series != first.series {
			t.Fatalf("it began with %+v", first)
		}
	}
}
