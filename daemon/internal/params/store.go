package params

import (
	"cmp"
	"crypto/rand"
	"slices"
	"sync"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/transport"
)

// Store keeps the open round, the one before, and a few older ones that clients are still downloading.
// The zero value is empty. It is safe for concurrent use.
type Store struct {
	mu          sync.Mutex
	rounds      []*Round          // oldest first
	reading     map[string]*Round // by client
	reads       uint64
	compression string
	changed     chan struct{} // nil unless somebody waits
}

// Capacity is the most rounds that a store holds: the open one, the one before, and one for each tolerated client to
// keep alive, so that an honest download is never crowded out.
func Capacity(tolerate int) int { return tolerate + 3 }

// Publish opens a round with a copy of values, and keeps at most capacity rounds. If its number has stood for other
// values, or may do so later, it begins a new lineage. difference holds the payloads that lead to values from the
// round before, or is nil; they must never change.
func (s *Store) Publish(number uint64, values []float32, difference [][]byte, finished bool, capacity int) {
	next := &Round{Number: number, Finished: finished, store: s}
	next.fill(s.makeRoom(next, values, capacity), values)
	next.difference = newDifference(next, difference)
	s.mu.Lock()
	defer s.mu.Unlock()
	// A round that next replaces stayed until now, so that a reader always finds an open one.
	s.dropWhere(func(r *Round) bool { return r.Lineage != next.Lineage || r.Number == number })
	s.rounds = append(s.rounds, next)
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// Compress names the codec of the rounds to come, or "". A change begins a new lineage, so that clients hear of it.
func (s *Store) Compress(codec string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.compression = codec
}

// While returns nil if there is news for a client that has a round of a lineage, or of any for "": another round is
// open, or training has finished. Otherwise it returns a channel that is closed when there may be.
func (s *Store) While(number uint64, lineage string) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.open(); r == nil || r.Number != number || r.Finished || lineage != "" && lineage != r.Lineage {
		return nil
	}
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// makeRoom gives next its lineage, drops the rounds that are no longer worth their memory, and returns a buffer for it.
func (s *Store) makeRoom(next *Round, values []float32, capacity int) (buffer []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := s.open()
	next.Compression = s.compression
	if open == nil || next.Compression != open.Compression || next.Number < open.Number || next.Number == open.Number && !slices.Equal(values, open.Values) {
		next.Lineage = rand.Text()
	} else {
		next.Lineage = open.Lineage
	}
	buffer = s.dropWhere(func(r *Round) bool { return r != open && r.holders+r.readers == 0 })
	for len(s.rounds) >= capacity {
		stalest := slices.MinFunc(s.rounds[:len(s.rounds)-1], func(a, b *Round) int { return cmp.Compare(a.lastRead, b.lastRead) })
		if free := s.dropWhere(func(r *Round) bool { return r == stalest }); free != nil {
			buffer = free
		}
	}
	if buffer == nil {
		buffer = make([]byte, 0, transport.FrameOverhead+4*len(values))
	}
	return buffer
}

// dropWhere returns the buffer of a dropped round that nobody holds, if there is one.
func (s *Store) dropWhere(unwanted func(*Round) bool) (buffer []byte) {
	s.rounds = slices.DeleteFunc(s.rounds, func(r *Round) bool {
		if !unwanted(r) {
			return false
		}
		r.drop()
		if r.holders == 0 {
			buffer = r.frame
		}
		for client, read := range s.reading {
			if read == r {
				delete(s.reading, client)
			}
		}
		return true
	})
	return buffer
}

func (s *Store) open() *Round {
	if len(s.rounds) == 0 {
		return nil
	}
	return s.rounds[len(s.rounds)-1]
}

// Open returns the open round, or nil if there is none yet.
func (s *Store) Open() *Round {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hold(s.open())
}

// Find returns a round, or nil if it is not held.
func (s *Store) Find(number uint64) *Round {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.rounds, func(r *Round) bool { return r.Number == number }); i >= 0 {
		return s.hold(s.rounds[i])
	}
	return nil
}

func (s *Store) hold(r *Round) *Round {
	if r != nil {
		r.holders++
	}
	return r
}

// Reading notes which round a client is in the middle of, or with nil that it needs none any more.
// Such a round outlives newer ones that nobody reads.
func (s *Store) Reading(client string, r *Round) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if before := s.reading[client]; before != nil {
		before.readers--
		delete(s.reading, client)
	}
	if r == nil || r.dropped.Err() != nil || len(s.reading) >= round.MaxKnownClients {
		return
	}
	if s.reading == nil {
		s.reading = map[string]*Round{}
	}
	s.reads++
	s.reading[client], r.lastRead = r, s.reads
	r.readers++
}
