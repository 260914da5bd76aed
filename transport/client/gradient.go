package client

import "github.com/robustgd/robustgd/transport"

// gradient is the answer at the client's parameters, kept in case the daemon loses it.
type gradient struct {
	ready   bool
	whole   transport.Frame
	lineage string
	held    int // values that the daemon has acknowledged; 0 again once it has all
}

func (g *gradient) size() int { return g.whole.Total }

// frame returns the values with indices in [from, to).
func (g *gradient) frame(from, to int, ack bool) transport.Frame {
	f := g.whole
	f.Offset, f.Values, f.Ack, f.Lineage = from, f.Values[from:to], ack, transport.LineageTag(g.lineage)
	return f
}

// heed reads the daemon's answer to one of the gradient's frames.
func (g *gradient) heed(s *session, data []byte) error {
	a, err := s.readAnswer(data)
	// Until the first acknowledgement, what the daemon holds may be part of an earlier gradient.
	if err == nil || g.held > 0 {
		g.held = max(a.Received, 0) % g.size()
	}
	if err == nil && a.Received == g.size() {
		s.trusted.Store(a.Warning == "")
	}
	return err
}
