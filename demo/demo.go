// Package demo shows the whole product in one process: the daemon, its broker, and ten clients that train a
// classifier of handwritten digits over TCP, while two of them attack.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/internal/store"
)

const (
	rounds     = 300
	attackFrom = 100
	step       = 1.0 // suits every method
)

// The daemon's three models, which the fleet trains one after the other.
const (
	defended   = "defended"
	clean      = "clean"
	undefended = "undefended"
)

// Options choose the optimizer and what is shown.
type Options struct {
	Method string
	Out    io.Writer // gets the story, for a person to read
	// Terminal adds colours and a line that moves, and slows the run down so that it can be followed.
	Terminal bool
	Page     Page
}

// Result is what the three runs came to. The accuracies are fractions of the held-out images.
type Result struct {
	Method             string   `json:"method"`
	Rounds             int      `json:"rounds"`
	Accuracy           float64  `json:"accuracy"`            // attacked, with the default aggregator
	AccuracyClean      float64  `json:"accuracy_clean"`      // not attacked
	AccuracyUndefended float64  `json:"accuracy_undefended"` // attacked, with the plain mean
	Attackers          []string `json:"attackers"`
	Suspects           []string `json:"suspects"` // whom the daemon suspects at the end of the defended run
}

// Run runs the demo on a free port and in a temporary folder, which it removes however it ends.
func Run(ctx context.Context, o Options) (result Result, err error) {
	dir, err := os.MkdirTemp("", "robustgd-demo-")
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	f, err := newFleet()
	if err != nil {
		return result, err
	}
	cfg, err := configure(dir, o, f.model.Size())
	if err != nil {
		return result, err
	}

	// The daemon outlives ctx, so that an interruption stops the clients first.
	serving, stopDaemon := context.WithCancel(context.WithoutCancel(ctx))
	ctx, abort := context.WithCancelCause(ctx)
	ready, stopped := make(chan struct{}), make(chan error, 1)
	log, pageAddress := daemonLog()
	go func() {
		err := daemon.Run(serving, cfg, log, daemon.Hooks{Ready: func() { close(ready) }})
		abort(err)
		stopped <- err
	}()
	select {
	case <-ready:
		if o.Page.Listen == "" {
			result, err = compare(ctx, cfg, f, o)
		} else {
			result, err = compareOnPage(ctx, cfg, f, o, pageAddress())
		}
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	stopDaemon()
	if daemonErr := <-stopped; daemonErr != nil {
		return result, fmt.Errorf("the demo's daemon: %w", daemonErr)
	}
	return result, err
}

// configure leaves everything that a user need not set at its default.
func configure(dir string, o Options, size int) (*config.Config, error) {
	type table = map[string]any
	models := table{}
	for name, aggregator := range map[string]string{defended: "auto", clean: "auto", undefended: "mean"} {
		models[name] = table{
			"size": size, "clients": clients, "rounds": rounds, "aggregator": aggregator,
			"optimizer": table{"method": o.Method, "step": step},
		}
	}
	document := table{"nats": table{"listen": "127.0.0.1:0"}, "model": models}
	if o.Page.Listen != "" {
		document["http"] = table{"listen": o.Page.Listen}
	}
	text, err := toml.Marshal(document)
	if err != nil {
		return nil, err
	}
	cfg, err := config.Parse(filepath.Join(dir, "robustgd.toml"), text)
	if err == nil { // it has nothing to hide, and a cloud workspace shows its ports through a proxy
		cfg.HTTP.Login = config.LoginNever
	}
	return cfg, err
}

func compare(ctx context.Context, cfg *config.Config, f *fleet, o Options) (Result, error) {
	r := Result{Method: o.Method, Rounds: rounds, Attackers: attackerNames(), Suspects: []string{}}
	operator, err := admin.Dial(cfg)
	if err != nil {
		return r, err
	}
	defer operator.Close()
	if err := f.enrol(ctx, operator); err != nil {
		return r, err
	}
	view := &view{out: o.Out, terminal: o.Terminal, onPage: o.Page.Listen != ""}
	defer view.clearLine()
	view.introduce(o.Method)

	// The round waits for the client that calls this, so the status is that of this very round.
	alerts := operator.Alerts([]string{defended})
	watch := func(params []float32) error {
		status, _, statusErr := operator.Status(ctx, defended)
		raised, alertsErr := alerts.Next(ctx)
		if err := errors.Join(statusErr, alertsErr); err != nil {
			return err
		}
		view.progress(status, f.heldOut.Accuracy(params), raised)
		time.Sleep(view.pause(status.Round))
		return nil
	}
	ignore := func([]float32) error { return nil }
	for _, run := range []struct {
		model    string
		attacked bool
		watch    func([]float32) error
		accuracy *float64
	}{
		{defended, true, watch, &r.Accuracy},
		{clean, false, ignore, &r.AccuracyClean},
		{undefended, true, ignore, &r.AccuracyUndefended},
	} {
		if err := f.train(ctx, run.model, run.attacked, run.watch); err != nil {
			return r, err
		}
		exported, err := operator.Export(ctx, run.model)
		if err != nil {
			return r, err
		}
		params := make([]float32, f.model.Size())
		simd.Narrow(params, exported.Vectors[store.ModelVector])
		*run.accuracy = f.heldOut.Accuracy(params)
		if err := run.watch(params); err != nil {
			return r, err
		}
	}

	status, _, err := operator.Status(ctx, defended)
	if err != nil {
		return r, err
	}
	for name, c := range status.Clients {
		if c.Suspect {
			r.Suspects = append(r.Suspects, name)
		}
	}
	slices.Sort(r.Suspects)
	view.conclude(r, f.heldOut.Data.Len())
	return r, nil
}
