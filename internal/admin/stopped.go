package admin

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/cluster"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

// Stream returns the JetStream store of a config.
func Stream(conn *nats.Conn, cfg *config.Config) *cluster.Stream {
	// Beside its checkpoints, a model has a few whole states, its alerts and its history.
	const perValue, perModel = 512, 128 << 20
	limits := cluster.Limits{Payload: cfg.NATS.MaxPayload}
	for _, m := range cfg.Models {
		limits.Bytes += cfg.CheckpointSpace + perValue*int64(m.Size) + perModel
	}
	return cluster.New(conn, limits)
}

// OpenStore returns where a config's models are, for when no daemon runs. Call done afterwards.
func OpenStore(cfg *config.Config) (s store.Store, done func(), err error) {
	if !cfg.JetStream {
		folder := store.Folder(cfg.StateDir)
		return folder, func() {}, folder.CheckWhole()
	}
	conn, err := dialExternal(cfg, nil)
	if err != nil {
		return nil, nil, err
	}
	return Stream(conn.nats, cfg), conn.Close, nil
}

// Restore puts a backup where a config's models are. No daemon may be running.
func Restore(ctx context.Context, cfg *config.Config, backup io.Reader, overwrite bool) (r store.Restored, err error) {
	if !cfg.JetStream {
		return store.Folder(cfg.StateDir).Restore(backup, overwrite, LocalOperator().Who())
	}
	conn, err := dialExternal(cfg, nil)
	if err != nil {
		return r, err
	}
	defer conn.Close()
	if _, err := conn.request(ctx, transport.ModelsSubject, struct{}{}); !errors.Is(err, errNoDaemon) {
		return r, cmp.Or(err, errors.New("a daemon is running: stop all of them first, standbys too"))
	}
	r.Models, err = Stream(conn.nats, cfg).Restore(ctx, backup, overwrite)
	return r, err
}

// ResetStopped is [Conn.Reset] for when no daemon runs.
func ResetStopped(ctx context.Context, cfg *config.Config, model config.Model, from experiment.Source) (done experiment.Switch, err error) {
	err = editStopped(ctx, cfg, model.Name, func(all store.Store, m store.Model) (err error) {
		if done, err = experiment.Reset(all, m, model, from, LocalOperator().Stamps(model.Name)); err != nil {
			return err
		}
		return experiment.UnpackCheckpoints(m, done.Experiment)
	})
	return done, err
}

// DeleteStopped is the action [DeleteExperiments] for when no daemon runs.
func DeleteStopped(ctx context.Context, cfg *config.Config, model string, ids []int) error {
	return editStopped(ctx, cfg, model, func(_ store.Store, m store.Model) error {
		return experiment.DeleteStopped(m, model, ids, LocalOperator().Stamps(model))
	})
}

// editStopped changes a model's state under the folder's lock, or under its lease.
func editStopped(ctx context.Context, cfg *config.Config, model string, change func(all store.Store, m store.Model) error) error {
	all, closeStore, err := OpenStore(cfg)
	if err != nil {
		return err
	}
	defer closeStore()
	edit := func(m store.Model) error { return change(all, m) }
	if stream, ok := all.(*cluster.Stream); ok {
		return stream.Edit(ctx, model, edit)
	}
	return store.Folder(cfg.StateDir).Edit(model, edit)
}
