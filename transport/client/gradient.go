package client

import (
	"github.com/robustgd/robustgd/internal/codec"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// gradient is the answer at the client's parameters, kept in case the daemon loses it.
type gradient struct {
	ready   bool
	whole   transport.Frame
	lineage string
	encoder codec.Encoder // without a Codec for float32
	held    int           // values that the daemon has acknowledged; 0 again once it has all
}

func (g *gradient) size() int { return g.whole.Total }

// frame returns the values with indices in [from, to). They are compressed only if that makes the frame smaller.
func (g *gradient) frame(from, to int, ack bool) transport.Frame {
	f := g.whole
	f.Offset, f.Values, f.Ack, f.Lineage = from, f.Values[from:to], ack, transport.LineageTag(g.lineage)
	if g.encoder.Codec != nil {
		compressed := f
		compressed.Count, compressed.Payloads = len(f.Values), g.encoder.Gradient(f.Values, from)
		if compressed.Size() < f.Size() {
			return compressed
		}
	}
	return f
}

// cut rounds the length of a piece that is not the last down to whole chunks, so that how a gradient is cut does not
// change how it is compressed.
func (g *gradient) cut(values int) int {
	if g.encoder.Codec == nil || values < codec.ChunkValues || g.held+values == g.size() {
		return values
	}
	return values - values%codec.ChunkValues
}

// heed reads the daemon's answer to one of the gradient's frames.
func (g *gradient) heed(s *session, data []byte) error {
	a, err := s.readAnswer(data)
	// Until the first acknowledgement, what the daemon holds may be part of an earlier gradient.
	if saysWhere := a.Code == refusal.Checksum || a.Code == refusal.OutOfOrder; err == nil || saysWhere && g.held > 0 {
		g.held = max(a.Received, 0) % g.size()
	}
	if err == nil && a.Received == g.size() {
		s.trusted.Store(a.Warning == "")
	}
	return err
}
