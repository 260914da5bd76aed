package round

import (
	"cmp"
	"math"
	"time"
)

// slots owns the memory of gradients, whole and unfinished. A slot is allocated when first needed and then reused.
type slots struct {
	size      int
	limit     int // no transfer of several frames starts while this many slots are in use
	free      [][]float32
	transfers map[*client]*transfer
	lent      map[*client][]float32 // slots that are being filled outside the lock, even if their transfer has been dropped
}

// transfer is a gradient that is still arriving.
type transfer struct {
	values   []float32
	round    uint64
	received int
	loss     float32
	examples uint32
	coarse   bool
	lost     float64 // by compression
	lastAt   time.Duration
}

// Slots returns how many gradients a collector holds at most, if each comes in several frames.
func (s Settings) Slots() int {
	slots := s.Clients + s.Tolerate + 1
	if s.Reference != "" {
		slots++
	}
	return slots
}

func newSlots(s Settings) slots {
	return slots{size: s.Size, limit: s.Slots(), transfers: map[*client]*transfer{}, lent: map[*client][]float32{}}
}

func (s *slots) begin(cl *client, round uint64) *transfer {
	t := &cl.transfer
	*t = transfer{round: round, loss: float32(math.NaN())}
	if last := len(s.free) - 1; last >= 0 {
		t.values, s.free = s.free[last], s.free[:last]
	} else {
		t.values = make([]float32, s.size)
	}
	s.transfers[cl] = t
	return t
}

func (t *transfer) add(now time.Duration, p Piece) {
	t.received += len(p.Values)
	t.lastAt, t.coarse, t.lost = now, t.coarse || p.Coarse, math.Hypot(t.lost, p.CodecError)
	if !math.IsNaN(float64(p.Loss)) {
		t.loss = p.Loss
	}
	t.examples = cmp.Or(p.Examples, t.examples)
}

// finish ends a transfer whose slot passes to the round.
func (s *slots) finish(cl *client) {
	cl.transfer.values = nil
	delete(s.transfers, cl)
}

// abandon drops the client's transfer, if it has one.
func (s *slots) abandon(cl *client) {
	if t := s.transfers[cl]; t != nil {
		if s.lent[cl] == nil {
			s.release(t.values)
		}
		s.finish(cl)
	}
}

func (s *slots) lend(cl *client) { s.lent[cl] = cl.transfer.values }

// endLoan returns the client's transfer, or nil if that was dropped during the loan.
func (s *slots) endLoan(cl *client) *transfer {
	t, slot := s.transfers[cl], s.lent[cl]
	delete(s.lent, cl)
	if t == nil && slot != nil {
		s.release(slot)
	}
	return t
}

func (s *slots) release(values []float32) { s.free = append(s.free, values) }

// makeRoom reports whether one more transfer fits beside the held gradients. If not, it evicts the
// transfer that has been silent longest, provided that it has been so since stoppedBy.
func (s *slots) makeRoom(stoppedBy time.Duration, held int) bool {
	used := held + len(s.transfers)
	for cl := range s.lent {
		if s.transfers[cl] == nil {
			used++
		}
	}
	if used < s.limit {
		return true
	}
	var oldest *client
	for cl, t := range s.transfers {
		if t.lastAt <= stoppedBy && s.lent[cl] == nil && (oldest == nil || t.lastAt < oldest.transfer.lastAt) {
			oldest = cl
		}
	}
	if oldest != nil {
		s.abandon(oldest)
	}
	return oldest != nil
}
