package client

import (
	"context"
	"errors"
	"iter"
	"log/slog"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/transport"
)

// models is [Client.Rounds] for an evaluator. It asks for each model, since the broadcasts are the clients' parameters.
func (c *Client) models(ctx context.Context) iter.Seq2[*Round, error] {
	return func(yield func(*Round, error) bool) {
		for c.done = (position{}); ; {
			if fetched, err := c.nextModel(ctx); err != nil {
				yield(nil, err)
				return
			} else if !fetched {
				return
			}
			r := &Round{Number: c.at.round, Params: c.params, client: c}
			more := yield(r, nil)
			r.client = nil
			if !more {
				return
			}
		}
	}
}

// nextModel fetches a model that the client has not had, unless the last was final.
func (c *Client) nextModel(ctx context.Context) (fetched bool, err error) {
	for polls := 0; ; polls++ {
		info, err := c.Info(ctx)
		switch {
		case err != nil:
			return false, err
		case c.done != position{info.Round, info.Lineage}:
			err = c.session.persist(ctx, func() (err error) {
				c.at, err = c.link.fetch(ctx, download{lineage: info.Lineage, into: &c.params})
				return err
			})
			if !overtaken(err) {
				c.done = position{c.at.round, info.Lineage}
				return err == nil, err
			}
		case info.State == transport.StateFinished:
			return false, nil
		}
		if err := c.session.sleep(ctx, backoff(polls, slowestPoll)); err != nil {
			return false, err
		}
	}
}

// Report gives an evaluator's figures for this round's model, however far training has moved on, and returns once
// they are stored. If the daemon has lost that round, as in a power cut, they are dropped.
func (r *Round) Report(ctx context.Context, figures map[string]float64) error {
	c := r.client
	if c == nil || !c.evaluates {
		return errors.New(`only an evaluator may report, inside its loop over Rounds: its credentials have the role "evaluator"`)
	}
	body := jsonx.Marshal(transport.Figures{Round: r.Number, Lineage: c.done.lineage, Metrics: figures})
	var answer transport.Answer
	err := c.session.persist(ctx, func() error {
		data, err := c.link.report(ctx, body)
		if err != nil {
			return err
		}
		if answer = (transport.Answer{}); json.Unmarshal(data, &answer) != nil {
			return c.session.readRefusal(data)
		}
		return answer.Err()
	})
	switch {
	case overtaken(err):
		c.session.notice(slog.LevelWarn, "the daemon has restarted or gone back, so a report is dropped", "round", r.Number)
		return nil
	case answer.Warning != "":
		c.session.notice(slog.LevelWarn, answer.Warning)
	}
	return err
}
