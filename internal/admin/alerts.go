package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/transport"
)

// Received is an alert, decoded and as the daemon sent it.
type Received struct {
	Alert
	JSON []byte
}

// AlertReader yields each alert of some models once.
type AlertReader struct {
	conn *Conn
	last map[string]uint64 // by model
}

// Alerts returns a reader that starts at the oldest stored alert.
func (c *Conn) Alerts(models []string) *AlertReader {
	r := &AlertReader{conn: c, last: map[string]uint64{}}
	for _, model := range models {
		r.last[model] = 0
	}
	return r
}

// Next returns the alerts that have not been read yet, oldest first. Beside an error it returns those that it did get.
func (r *AlertReader) Next(ctx context.Context) (alerts []Received, err error) {
	for model := range r.last {
		for page := (HistoryPage{More: true}); page.More; {
			page = HistoryPage{}
			if _, err := r.conn.call(ctx, transport.History.Subject(model), HistoryRequest{After: r.last[model]}, &page); err != nil {
				return alerts, err
			}
			for _, object := range page.Alerts {
				a := Received{JSON: object}
				if err := json.Unmarshal(object, &a.Alert); err != nil {
					return alerts, err
				}
				alerts, r.last[model] = append(alerts, a), a.ID
			}
		}
	}
	if len(r.last) > 1 {
		slices.SortStableFunc(alerts, byTime)
	}
	return alerts, nil
}

func byTime(a, b Received) int { return cmp.Compare(a.Time, b.Time) }

// StoredAlerts returns the alerts of a stopped daemon, oldest first: those of a model, or of all for "".
func StoredAlerts(cfg *config.Config, only string) (alerts []Received, err error) {
	stored, done, err := OpenStore(cfg)
	if err != nil {
		return nil, err
	}
	defer done()
	models, err := stored.Models()
	if only != "" && err == nil {
		if !slices.Contains(models, only) {
			return nil, fmt.Errorf("%w, and there is no state of a model %s", ErrNotRunning, only)
		}
		models = []string{only}
	}
	for _, name := range models {
		// The alerts are shown even if the state is damaged, which is when they are most wanted.
		model := stored.Model(name)
		snapshot, _, loadErr := model.Load()
		history, readErr := model.Alerts()
		if err = errors.Join(err, loadErr, readErr); snapshot != nil {
			history = append(history, snapshot.Unsent...) // a crash may have kept them from the history
		}
		var last uint64
		for _, kept := range history {
			if a := (Received{JSON: kept.JSON}); kept.ID > last && json.Unmarshal(kept.JSON, &a.Alert) == nil {
				alerts, last = append(alerts, a), kept.ID
			}
		}
	}
	if len(models) > 1 {
		slices.SortStableFunc(alerts, byTime)
	}
	return alerts, err
}

// Follow calls show for each alert until ctx ends. A published alert only prompts it to ask for the history,
// as a slow timer does, so an alert raised while the connection was down is shown all the same.
func (r *AlertReader) Follow(ctx context.Context, show func(Received)) error {
	prompts := make(chan struct{}, 1)
	for model := range r.last {
		if _, err := r.conn.nats.Subscribe(transport.Alerts.Subject(model), func(*nats.Msg) {
			select {
			case prompts <- struct{}{}:
			default:
			}
		}); err != nil {
			return err
		}
	}
	for first := true; ; first = false {
		alerts, err := r.Next(ctx)
		for _, a := range alerts {
			show(a)
		}
		if err != nil && first && ctx.Err() == nil { // later on, the daemon is restarting
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-r.conn.denied.Done():
			return context.Cause(r.conn.denied)
		case <-prompts:
		case <-time.After(5 * time.Second):
		}
	}
}
