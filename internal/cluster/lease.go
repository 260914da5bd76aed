package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/robustgd/robustgd/internal/store"
)

const (
	// leaseTime counts, for the leader, from when it sent a renewal, and for the others from when they first saw it.
	// So the leader falls silent first.
	leaseTime  = 2500 * time.Millisecond
	renewEvery = leaseTime / 5
	pollEvery  = leaseTime / 10
)

var (
	errLapsed   = fmt.Errorf("%w: the lease could not be renewed in time", store.ErrUnreachable)
	errReleased = errors.New("the lease was given up")
)

// Lease is one term in which a daemon leads a model.
type Lease struct {
	member    *Member
	model     *model
	term      uint64 // the revision that won it, so later terms have higher ones
	afterLoss bool

	began   time.Time
	lasts   atomic.Int64 // for how long since then
	ended   context.Context
	end     context.CancelCauseFunc
	surplus chan struct{}

	revision uint64 // keepUp's, until it has stopped
	stopped  chan struct{}
}

func leaseSubject(model string) string { return prefix + model + ".lease" }

// bid tries to win a lease that is free at a revision.
func (m *Member) bid(ctx context.Context, name string, revision uint64) (*Lease, error) {
	began, committed := time.Now(), m.saw(0)
	term, err := m.stream.swap(ctx, leaseSubject(name), revision, []byte(m.id))
	if err != nil {
		return nil, err
	}
	l := &Lease{member: m, term: term, revision: term, began: began, surplus: make(chan struct{}, 1), stopped: make(chan struct{})}
	l.afterLoss = term <= committed
	if l.afterLoss {
		m.forget()
	}
	m.saw(term)
	l.lasts.Store(int64(leaseTime))
	l.ended, l.end = context.WithCancelCause(context.Background())
	l.model = &model{stream: m.stream, name: name, ctx: l.ended, lease: l}
	go l.keepUp()
	return l, nil
}

// Term tells one time of leading from another.
func (l *Lease) Term() uint64 { return l.term }

// AfterLoss reports whether JetStream has lost writes that it had acknowledged, since it gave this term a revision
// that the daemon had seen before. A client can neither ask how often a server syncs, nor make it sync.
func (l *Lease) AfterLoss() bool { return l.afterLoss }

// Model returns the state, which can be written while the lease is held.
func (l *Lease) Model() store.Model { return l.model }

// Context ends with the lease, and has the cause.
func (l *Lease) Context() context.Context { return l.ended }

// Surplus signals that another daemon has room for the model, and this one has too many.
func (l *Lease) Surplus() <-chan struct{} { return l.surplus }

// Held reads the clock, so it is right at once in a process that wakes from a freeze. Once false, it stays so.
func (l *Lease) Held() bool {
	if l.left() <= 0 {
		l.end(errLapsed)
	}
	return l.ended.Err() == nil
}

func (l *Lease) left() time.Duration { return time.Duration(l.lasts.Load()) - time.Since(l.began) }

func (l *Lease) keepUp() {
	defer close(l.stopped)
	for wait := renewEvery; l.Held(); {
		select {
		case <-l.ended.Done():
			return
		case <-time.After(min(wait, l.left())):
		}
		if wait = renewEvery; l.Held() && l.renew() != nil {
			wait = pollEvery / 2
		}
	}
}

// renew does not heed the lease's end, so that Release knows the revision afterwards.
func (l *Lease) renew() error {
	// An answer that a reconnect has lost must leave time for another try.
	ctx, cancel := context.WithTimeout(context.Background(), min(l.left(), 2*renewEvery))
	defer cancel()
	m, subject, sent := l.member, leaseSubject(l.model.name), time.Since(l.began)
	revision, err := m.stream.swap(ctx, subject, l.revision, []byte(m.id))
	if m.note(err); err == nil {
		m.saw(revision)
		if l.revision = revision; l.Held() {
			l.lasts.Store(int64(sent + leaseTime))
		}
	} else if errors.Is(err, ErrTaken) {
		// The write in the way may be an earlier renewal whose answer was lost. A lower revision is JetStream's loss of writes.
		if holder, revision, failed := m.stream.get(ctx, subject); failed == nil && string(holder) == m.id && revision >= l.revision {
			l.revision = revision
		} else if failed == nil {
			l.end(err)
		}
	}
	return err
}

// Release ends the term, and spares the next leader the wait.
func (l *Lease) Release() {
	l.end(errReleased)
	<-l.stopped
	ctx, cancel := context.WithTimeout(context.Background(), renewEvery)
	defer cancel()
	_, _ = l.member.stream.swap(ctx, leaseSubject(l.model.name), l.revision, nil) // or else it runs out
	l.member.take(l.model.name, seat{})
}
