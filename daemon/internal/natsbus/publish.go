package natsbus

import (
	"sync"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/daemon/internal/params"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// sender is the way back to the client that sent a message.
type sender struct {
	link          *Link
	model, client string
	inbox         string // where the answer goes in place of the client's reply subject; may be empty
}

// Send implements [model.Sender].
func (s *sender) Send(reply model.Reply) {
	l, subject := s.link, s.inbox
	if subject == "" {
		subject = transport.Reply.ClientSubject(s.model, s.client)
	}
	switch {
	case reply.Difference != nil:
		l.send(subject, reply.Difference.Frame(reply.Get.Offset, reply.Get.Count))
		reply.Params.Release()
	case reply.Params != nil:
		l.sendParams(subject, reply.Params, reply.Get, false)
		reply.Params.Release()
	case reply.Info != nil:
		l.sendInfo(subject, reply.Info)
	default:
		l.send(subject, jsonx.Marshal(reply.Answer))
	}
}

var scratches = sync.Pool{New: func() any { return new([]byte) }}

func (l *Link) sendParams(subject string, r *params.Round, get transport.GetRequest, broadcast bool) {
	if get.Format == "json" {
		l.publish(subject, r.JSON(get.Offset, get.Count), broadcast)
		return
	}
	scratch := scratches.Get().(*[]byte)
	defer scratches.Put(scratch)
	l.publish(subject, r.Frame(scratch, get.Offset, get.Count), broadcast)
}

func (l *Link) sendInfo(subject string, info *transport.ModelInfo) {
	info.FrameValues = min(l.frameValues(info.Size), info.Size)
	data := jsonx.Marshal(info)
	if limit := l.MaxPayload(); int64(len(data)) > limit { // or the client would ask for ever
		l.refuse(subject, info.Round, refusal.New(refusal.TooLarge, "the list of the model's %d tensors takes %d bytes, and a message may have %d; "+
			"save the init file with fewer tensors or shorter names", len(info.Tensors), len(data), limit))
		return
	}
	l.send(subject, data)
}

func (l *Link) refuse(subject string, round uint64, why *refusal.Error) {
	l.send(subject, jsonx.Marshal(transport.Refuse(round, why)))
}

func (l *Link) send(subject string, data []byte) { l.publish(subject, data, false) }

// publish loses a message while the link is down. Its receiver asks again.
func (l *Link) publish(subject string, data []byte, broadcast bool) {
	l.publishing.Lock()
	defer l.publishing.Unlock()
	l.server.Sending(subject, len(data), broadcast)
	_ = l.main.Publish(subject, data)
}

// Announce implements [runner.Bus].
func (l *Link) Announce(name string, r *params.Round) {
	size := len(r.Values)
	if subject := transport.Params.Subject(name); l.server.HasSubscribers(subject) {
		l.sendParams(subject, r, transport.GetRequest{Count: l.frameValues(size)}, true)
	}
	if subject := transport.ParamsDiff.Subject(name); r.Compression != "" && l.server.HasSubscribers(subject) {
		difference := r.Since(new(r.Number - 1))
		if span := difference.Span(0, l.frameValues(size)); span > 0 {
			l.publish(subject, difference.Frame(0, span), true)
		} else {
			l.sendParams(subject, r, transport.GetRequest{Count: l.frameValues(size)}, true)
		}
	}
	if subject := transport.ParamsJSON.Subject(name); size <= l.jsonValues() && l.server.HasSubscribers(subject) {
		l.publish(subject, r.JSON(0, size), true)
	}
}

// Alert implements [runner.Bus].
func (l *Link) Alert(name string, alerts []store.Alert) error {
	for _, a := range alerts {
		if err := l.main.Publish(transport.Alerts.Subject(name), a.JSON); err != nil {
			return err
		}
	}
	return l.Flush()
}

// frameValues returns how many of a model's parameters go into a frame: all, if they may. Otherwise a frame with its
// subject fits the 64 KiB that a NATS server reads at once, which spares the server a buffer and a copy for each.
func (l *Link) frameValues(size int) int {
	const inOneRead = 16_000
	most := transport.FrameValues(l.MaxPayload())
	if size <= most {
		return most
	}
	return min(most, inOneRead)
}

// jsonValues returns how many parameters are sure to fit one JSON message.
func (l *Link) jsonValues() int {
	const longestNumber, envelope = len("-340282350000000000000,"), 128
	return int(min(max((l.MaxPayload()-envelope)/int64(longestNumber), 1), transport.MaxJSONValues))
}
