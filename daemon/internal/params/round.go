// Package params holds the parameters of a model's recent rounds. They never change once published, so any number
// of readers encode and send them without the model's lock.
package params

import (
	"context"
	"hash/crc32"
	"io"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/transport"
)

// Round is the parameters of one round. Whoever gets one from a [Store] must call [Round.Release], after which
// its memory may serve another round.
type Round struct {
	Number      uint64
	Lineage     string // see [transport.ModelInfo]
	Finished    bool
	Values      []float32
	Compression string // "" for none

	frame      []byte      // all of Values as one frame, which shares their memory
	difference *Difference // nil if there is none
	dropped    context.Context
	drop       context.CancelFunc

	// The store's lock guards these.
	store    *Store
	holders  int    // calls of Release that are still to come
	readers  int    // clients that are fetching it piece by piece
	lastRead uint64 // by the store's count of reads
	scored   bool   // of a [Lent] model
}

func (r *Round) fill(buffer []byte, values []float32) {
	const headerSize = transport.FrameOverhead - crc32.Size
	r.frame = r.frameOf(0, len(values), values).Append(buffer[:0])
	r.Values = simd.Values[float32](r.frame[headerSize:][:4*len(values)])
	r.dropped, r.drop = context.WithCancel(context.Background())
}

func (r *Round) frameOf(offset, total int, values []float32) transport.Frame {
	return transport.Frame{Round: r.Number, Total: total, Offset: offset, Loss: transport.NoLoss(), Finished: r.Finished, Values: values}
}

func (r *Round) run(offset, count int) []float32 {
	return r.Values[offset:min(offset+count, len(r.Values))]
}

// Frame returns up to count values from offset as a frame. A part is encoded into scratch; the whole is shared.
func (r *Round) Frame(scratch *[]byte, offset, count int) []byte {
	values := r.run(offset, count)
	if len(values) == len(r.Values) {
		return r.frame
	}
	*scratch = r.frameOf(offset, len(r.Values), values).Append((*scratch)[:0])
	return *scratch
}

// Parts is [Round.Frame] in one or more parts, none of which is a copy.
func (r *Round) Parts(offset, count int) [][]byte {
	if values := r.run(offset, count); len(values) < len(r.Values) {
		return r.frameOf(offset, len(r.Values), values).Parts()
	}
	return [][]byte{r.frame}
}

// JSON returns up to count values from offset as a [transport.JSONParams].
func (r *Round) JSON(offset, count int) []byte { return jsonx.Marshal(r.message(offset, count)) }

// WriteJSON streams the same.
func (r *Round) WriteJSON(w io.Writer, offset, count int) error {
	return json.MarshalWrite(w, r.message(offset, count))
}

func (r *Round) message(offset, count int) transport.JSONParams {
	message := transport.JSONParams{Round: r.Number, Params: r.run(offset, count), Finished: r.Finished}
	if len(message.Params) < len(r.Values) {
		message.Offset, message.Size = &offset, len(r.Values)
	}
	return message
}

// Dropped ends when the store has no more room for the round. A holder that may block must then let go promptly,
// or the store's memory would have no bound.
func (r *Round) Dropped() context.Context { return r.dropped }

// Release ends one use of the round.
func (r *Round) Release() {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.holders--
}
