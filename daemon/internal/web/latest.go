package web

import (
	"context"
	"sync"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/runner"
)

// patience is how long a request waits for the loops. It is below the second that Kubernetes gives a probe.
const patience = 750 * time.Millisecond

// watched is a model with the latest answers of its loop.
type watched struct {
	Model
	gauges latest[runner.Gauges]
	panel  latest[panel]
	named  latest[[]problem]

	searching chan struct{} // full while a search for clients runs
}

func watch(m Model) *watched {
	return &watched{
		Model: m, gauges: latest[runner.Gauges]{fetch: m.Gauges}, panel: latest[panel]{fetch: panels(m), goodFor: panelGoodFor},
		named: latest[[]problem]{fetch: func() ([]problem, error) { return namedClients(m) }}, searching: make(chan struct{}, 1),
	}
}

func (m *watched) latestGauges() *latest[runner.Gauges] { return &m.gauges }
func (m *watched) latestPanel() *latest[panel]          { return &m.panel }
func (m *watched) latestNamed() *latest[[]problem]      { return &m.named }

// latest stands between requests and a loop that may be slow. However many of them come, the loop has
// one question to answer, which stays asked when they give up.
type latest[T any] struct {
	fetch   func() (T, error)
	goodFor time.Duration

	mu       sync.Mutex
	value    *T
	askedAt  time.Time
	asking   bool
	answered chan struct{}
}

// ask returns a channel that is closed once the value is fresh.
func (l *latest[T]) ask() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.asking || time.Since(l.askedAt) < l.goodFor {
		return l.answered
	}
	l.asking, l.askedAt, l.answered = true, time.Now(), make(chan struct{})
	go func() {
		value, err := l.fetch()
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.asking = false; err == nil { // a fetch fails only when the loop has stopped
			l.value = &value
		}
		close(l.answered)
	}()
	return l.answered
}

// reading is what is known of one model.
type reading[T any] struct {
	model   string
	value   *T            // nil if the loop has never answered
	waiting time.Duration // for a newer value; 0 if this one is fresh
}

// read asks all the models at once, and makes do with the last answers of those that are busy.
func read[T any](ctx context.Context, models []*watched, of func(*watched) *latest[T]) []reading[T] {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answers := make([]<-chan struct{}, len(models))
	for i, m := range models {
		answers[i] = of(m).ask()
	}
	readings := make([]reading[T], len(models))
	for i, m := range models {
		select {
		case <-answers[i]:
		case <-ctx.Done():
		}
		l := of(m)
		l.mu.Lock()
		readings[i] = reading[T]{model: m.Name(), value: l.value}
		if l.asking && l.answered == answers[i] {
			readings[i].waiting = time.Since(l.askedAt)
		}
		l.mu.Unlock()
	}
	return readings
}
