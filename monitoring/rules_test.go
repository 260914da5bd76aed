// Package monitoring holds the Prometheus alert rules.
package monitoring

import (
	"os/exec"
	"testing"

	"github.com/robustgd/robustgd/internal/testneed"
)

func TestWithPromtool(t *testing.T) {
	promtool := testneed.Program(t, "promtool")
	for _, args := range [][]string{{"check", "config", "prometheus.yml"}, {"test", "rules", "rules_test.yml"}} {
		if out, err := exec.CommandContext(t.Context(), promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}
