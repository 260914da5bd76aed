package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/experiment"
)

// daemonTimeout keeps a daemon in a long step from holding up a check.
const daemonTimeout = 5 * time.Second

// checkAgainstState refuses a model that does not fit its stored state, and notes one that will not start as its
// config suggests. Where the state cannot be read, there is nothing to compare.
func checkAgainstState(ctx context.Context, cfg *config.Config, models []checkedModel) error {
	if err := checkAgainstDaemon(ctx, cfg, models); err != nil {
		return err
	}
	all, done, err := admin.OpenStore(cfg)
	if err != nil {
		return nil // a check needs no server
	}
	defer done()
	for i, m := range cfg.Models {
		stored, _, err := all.Model(m.Name).Load()
		var notes []string
		if stored != nil {
			if _, err := experiment.Fit(m, stored); err != nil {
				return fmt.Errorf("model %s: %w", m.Name, experiment.Unfit(m.Name, err))
			}
			notes = append(notes, experiment.IgnoredInit(m, stored.Experiment.Init))
		}
		if err == nil && (stored == nil || stored.Round == 0) {
			notes = append(notes, experiment.Renamed(cfg, all, m))
		}
		models[i].Notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
	}
	return nil
}

// checkAgainstDaemon finds a changed size, which would fail a reload and keep the daemon down after a restart, and
// notes the weights that fit no client. Where no daemon answers on this machine's state folder, there is nothing to compare.
func checkAgainstDaemon(ctx context.Context, cfg *config.Config, models []checkedModel) error {
	if cfg.JetStream {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, daemonTimeout)
	defer cancel()
	if conn, err := admin.Dial(cfg); err == nil {
		defer conn.Close()
		enrolled, _ := conn.Clients(ctx) // an existing server has no enrolments
		for i, model := range models {
			running, _, err := conn.Status(ctx, model.Model)
			if err != nil {
				continue
			}
			if running.Size != model.Size {
				return experiment.Unfit(model.Model, fmt.Errorf("the running model %s has %d values, but the config's has %d", model.Model, running.Size, model.Size))
			}
			models[i].UnknownClients = unknownClients(model.Weights, enrolled, running)
		}
	}
	return nil
}

// unknownClients lists the names in weights that are neither enrolled nor heard from. A misspelt one leaves its client
// the smallest weight.
func unknownClients(weights map[string]float64, enrolled []admin.Enrolled, running admin.Status) []string {
	if len(running.Clients) < running.KnownClients {
		return nil // any name may be among those that the status had no room for
	}
	unknown := maps.Clone(weights)
	for _, client := range enrolled {
		delete(unknown, client.Name)
	}
	for name := range running.Clients {
		delete(unknown, name)
	}
	return slices.Sorted(maps.Keys(unknown))
}
