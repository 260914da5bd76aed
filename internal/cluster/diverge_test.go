package cluster_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
)

// Each round has a new leader, which knows only what the last one stored in the stream.
func TestDivergenceIsUndoneAcrossTakeovers(t *testing.T) {
	t.Parallel()
	url := startServers(t, 1, "").url()
	toml := configFor(t, "jetstream", url, "[model.m]\nsize = 1\nclients = 1\noptimizer.step = 51\n")
	var shown []float32
	for round := range 6 {
		d := daemontest.Start(t, toml)
		d.Await("leading")
		p := daemontest.Dial(t, credentials(url, "a"))
		x := p.Params("m", "a").Values[0]
		shown = append(shown, x)
		p.Say("m.grad.a", fmt.Sprintf(`{"round": %d, "grad": [%v], "loss": %v}`, round, x-1, (x-1)*(x-1)))
		daemontest.Eventually(t, "the round closes", func() bool { return d.Status("m").Round > uint64(round) })
		d.Stop()
	}
	if want := []float32{0, 51, 0, 51, 0, 0.51}; !slices.Equal(shown, want) {
		t.Errorf("the rounds had %v, want %v", shown, want)
	}
}
