package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/internal/jsonx"
)

const (
	// peersSubject carries what each daemon leads. That only spreads the load, so it needs no JetStream.
	peersSubject = "robustgd.daemons"
	// peerTime is short enough that a dead leader is forgotten before its lease runs out.
	peerTime = 3 * renewEvery
	// doubtAfter is two missed renewals.
	doubtAfter = 2 * renewEvery
	// headStart is what a daemon leaves to one that leads fewer models.
	headStart = 2 * pollEvery
	// handOverEvery lets the last handover show in the counts before the next.
	handOverEvery = 2 * renewEvery
)

// Member is one daemon among those that share a stream.
type Member struct {
	stream  *Stream
	id      string
	trouble func(error)
	changed chan struct{}

	mu       sync.Mutex
	seats    map[string]seat // by model
	peers    map[string]peer // by id
	answered time.Time       // when JetStream last did
	highest  uint64          // the latest revision of any lease that is known to have been committed
}

// seat is how a daemon stands to a model.
type seat struct {
	lease    *Lease // while it leads
	standby  bool
	vacantAt time.Time // from when a standby doubts that there is a leader, unless it sees a renewal
}

// peer is what a daemon says of itself.
type peer struct {
	ID      string   `json:"id"`
	Leads   int      `json:"leads"`
	Standby []string `json:"standby"`
	Models  []string `json:"models"`
	heard   time.Time
}

// NewMember returns a member that leads nothing. trouble hears of each request about a lease that fails.
func NewMember(s *Stream, trouble func(error)) *Member {
	host, _ := os.Hostname() // it is there for whoever reads a lease
	return &Member{
		stream: s, id: host + "-" + rand.Text()[:12], trouble: trouble, changed: make(chan struct{}, 1),
		seats: map[string]seat{}, peers: map[string]peer{},
	}
}

// ID is the machine's name, and something that sets this process apart.
func (m *Member) ID() string { return m.id }

// Await stands by until it has won a model's lease, which the caller must release, or until ctx ends.
// It calls waiting each time that it has found the lease to be another's.
func (m *Member) Await(ctx context.Context, model string, waiting func()) (*Lease, error) {
	var seen uint64
	var seenAt, freeAt time.Time
	m.take(model, seat{standby: true, vacantAt: time.Now().Add(doubtAfter)})
	for {
		holder, revision, err := m.stream.get(ctx, leaseSubject(model))
		if err == nil && (revision != seen || seenAt.IsZero()) {
			seen, seenAt = revision, time.Now()
			m.saw(revision)
			// This daemon's own name is left from a term that is over, or a bid whose answer was lost.
			if freeAt = seenAt; len(holder) > 0 && string(holder) != m.id {
				freeAt = seenAt.Add(leaseTime)
			}
			m.take(model, seat{standby: true, vacantAt: freeAt.Add(doubtAfter - leaseTime)})
		}
		if free := time.Since(freeAt); err == nil && free >= 0 && (free >= headStart || !m.outranked(model)) {
			var lease *Lease
			if lease, err = m.bid(ctx, model, seen); err == nil {
				m.note(nil)
				m.take(model, seat{lease: lease})
				return lease, nil
			}
		} else if err == nil {
			waiting()
		}
		if ctx.Err() == nil {
			m.note(err)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pollEvery):
		}
	}
}

func (m *Member) take(model string, s seat) {
	m.mu.Lock()
	defer m.mu.Unlock()
	was := m.seats[model]
	if m.seats[model] = s; was.lease != s.lease || was.standby != s.standby {
		select {
		case m.changed <- struct{}{}:
		default:
		}
	}
}

// Leave forgets a model that this daemon no longer has.
func (m *Member) Leave(model string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.seats, model)
}

// saw notes a revision that has been committed, and returns the highest.
func (m *Member) saw(revision uint64) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.highest = max(m.highest, revision)
	return m.highest
}

// forget follows a loss of revisions, so that it is reported once.
func (m *Member) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.highest = 0
}

func (m *Member) note(err error) {
	if err != nil && !errors.Is(err, ErrTaken) {
		m.trouble(err)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.answered = time.Now()
}

// Connected reports whether JetStream has answered lately.
func (m *Member) Connected() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.answered) < leaseTime
}

// Find is for a model that this daemon is not running. It reports whether this or another daemon has the model,
// and whether it seems to be between two leaders.
func (m *Member) Find(model string) (known, vacant bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, known := m.seats[model]
	vacant = s.standby && time.Now().After(s.vacantAt) || s.lease != nil && s.lease.Held()
	return known || m.anyPeer(func(p peer) bool { return slices.Contains(p.Models, model) }), vacant
}

func (m *Member) anyPeer(is func(peer) bool) bool {
	maps.DeleteFunc(m.peers, func(_ string, p peer) bool { return time.Since(p.heard) > peerTime })
	return slices.ContainsFunc(slices.Collect(maps.Values(m.peers)), is)
}

func (m *Member) describe() peer {
	self := peer{ID: m.id}
	for model, s := range m.seats {
		if self.Models = append(self.Models, model); s.lease != nil {
			self.Leads++
		} else if s.standby {
			self.Standby = append(self.Standby, model)
		}
	}
	return self
}

// lighter reports whether another daemon stands by for a model, and leads fewer than so many.
func (m *Member) lighter(model string, than int) bool {
	return m.anyPeer(func(p peer) bool { return p.Leads < than && slices.Contains(p.Standby, model) })
}

func (m *Member) outranked(model string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lighter(model, m.describe().Leads)
}

// Run tells the other daemons what this one leads, and evens out the load, until ctx ends.
func (m *Member) Run(ctx context.Context) error {
	sub, err := m.stream.conn.Subscribe(peersSubject, m.hear)
	if err != nil {
		return err
	}
	for beats, evenings := time.Tick(renewEvery), time.Tick(handOverEvery); ; {
		m.mu.Lock()
		self := m.describe()
		m.mu.Unlock()
		_ = m.stream.conn.Publish(peersSubject, jsonx.Marshal(self)) // another follows soon
		select {
		case <-ctx.Done():
			_ = sub.Unsubscribe() // it fails only if the connection has closed
			return nil
		case <-m.changed:
		case <-beats:
		case <-evenings:
			m.shedOne()
		}
	}
}

func (m *Member) hear(msg *nats.Msg) {
	p := peer{heard: time.Now()}
	if json.Unmarshal(msg.Data, &p) == nil && p.ID != m.id {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.peers[p.ID] = p
	}
}

// shedOne gives up a model only to a daemon that would still lead no more than this one, so none goes to and fro.
func (m *Member) shedOne() {
	m.mu.Lock()
	defer m.mu.Unlock()
	leads := m.describe().Leads
	for _, model := range slices.Sorted(maps.Keys(m.seats)) {
		if lease := m.seats[model].lease; lease != nil && m.lighter(model, leads-1) {
			select {
			case lease.surplus <- struct{}{}:
			default:
			}
			return
		}
	}
}
