package main

import (
	"context"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/robustgd/robustgd/internal/sim/papers"
)

// withProgress runs an experiment that ctx can stop. On a terminal, a long one shows a progress bar.
func withProgress[T any](ctx context.Context, label string, run func(papers.Progress) (T, error)) (T, error) {
	const ticks, patience = 1000, 300 * time.Millisecond
	bar := progressbar.NewOptions(ticks,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetDescription(label), progressbar.OptionThrottle(patience/3))
	start := time.Now()
	result, err := run(func(share float64) error {
		if time.Since(start) > patience {
			_ = bar.Set(int(share * ticks)) // a bar that cannot be drawn is no reason to stop
		}
		return context.Cause(ctx)
	})
	_ = bar.Clear()
	return result, flagError(err)
}
