//go:build linux

// Command rounds measures whole rounds through the real robustgd binary, with clients on loopback TCP that
// answer at once. Run it from a clone: go run ./bench/rounds.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/alecthomas/kong"

	"github.com/robustgd/robustgd/internal/jsonx"
)

type flags struct {
	Sizes      []int         `default:"1000,100000,1000000" help:"Values in the model; each gets a daemon of its own."`
	Clients    int           `default:"10" help:"Clients, all of which answer every round."`
	Aggregator string        `default:"auto" help:"The aggregation rule."`
	Sync       string        `default:"auto" enum:"auto,always" help:"When the daemon syncs its state: auto or always."`
	TLS        bool          `help:"Encrypt the connections."`
	Duration   time.Duration `default:"5s" help:"How long to measure rounds, after a warm-up of a fifth of that."`
	Idle       time.Duration `default:"3s" help:"How long to measure the daemon before any client connects."`
	Dir        string        `type:"existingdir" help:"A folder on the disk that is to hold the state; default the temporary one."`
	Binary     string        `type:"existingfile" help:"Measure this binary, and build none."`
	JSON       bool          `help:"Print a JSON array, with an object for each size."`
}

// Validate is called by kong. The daemon judges the other flags.
func (f flags) Validate() error {
	if f.Duration <= 0 || f.Idle <= 0 {
		return fmt.Errorf("--duration and --idle must be above 0, not %v and %v", f.Duration, f.Idle)
	}
	return nil
}

func main() {
	var f flags
	parsed := kong.Parse(&f, kong.Description("Measure whole rounds through the robustgd binary."))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, f, os.Stdout)
	stop()
	parsed.FatalIfErrorf(err)
}

func run(ctx context.Context, f flags, out io.Writer) error {
	dir, err := os.MkdirTemp(f.Dir, "robustgd-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if f.Binary == "" {
		f.Binary = filepath.Join(dir, "robustgd")
		build := exec.CommandContext(ctx, "go", "build", "-o", f.Binary, "github.com/robustgd/robustgd/cmd/robustgd")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building robustgd: %w\n%s", err, output)
		}
	}
	var results []result
	for _, size := range f.Sizes {
		r, err := measure(ctx, f, dir, size)
		if err != nil {
			return fmt.Errorf("%d values: %w", size, err)
		}
		results = append(results, r)
	}
	if f.JSON {
		_, err := fmt.Fprintf(out, "%s\n", jsonx.Marshal(results))
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "values\trounds/s\tCPU ms/round\tclients' CPU ms/round\tpeak MB\tidle MB\tidle CPU %\tready ms\tgradients/round\twarnings\t")
	for _, r := range results {
		fmt.Fprintf(table, "%d\t%.1f\t%.3g\t%.3g\t%.1f\t%.1f\t%.3f\t%.0f\t%.2f\t%d\t\n", r.Size, r.RoundsPerSecond, r.ServerCPU, r.ClientCPU,
			r.PeakRSS, r.IdleRSS, r.IdleCPU, r.Ready, r.GradientsPerRound, r.Warnings)
	}
	return table.Flush()
}
