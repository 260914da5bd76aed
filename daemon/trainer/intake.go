package trainer

import (
	"maps"
	"slices"

	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/round"
	"github.com/robustgd/robustgd/transport"
)

// Message is what a client sent on one of its three subjects.
type Message struct {
	Kind   transport.Kind // Grad, Get or Info
	Client string
	Inbox  string // where the answer goes in place of the client's reply subject; may be empty
	Data   []byte // not used after Handle returns
}

// parsed is a message that has been checked as far as is possible without the round.
type parsed struct {
	Message
	size    int // of Data
	frame   transport.Frame
	get     transport.GetRequest
	refusal *refusal.Error
}

// offence counts one client's invalid gradients.
type offence struct {
	times int
	cause string
}

// Handle takes a message. It never waits for the engine or the disk: during a step the message joins a queue.
// It reports whether the sender is past its allowance, and so should be slowed down.
func (t *Trainer) Handle(message Message) (flooding bool) {
	m := parsed{Message: message, size: len(message.Data)}
	debt := t.allowance.standing(m.Client, t.now())
	switch {
	case debt != inCredit:
		if !t.curb(&m, debt) {
			return true
		}
	case m.Kind == transport.Grad:
		m.frame, m.refusal = transport.ParseGradient(m.Data)
	case m.Kind == transport.Get:
		m.get, m.refusal = transport.ParseGetRequest(m.Data)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	wasClosed := t.collector.Closed()
	switch {
	case !wasClosed || (m.Kind != transport.Grad && t.failure != nil):
		t.process(m)
	case !t.queue.push(m):
		m.refusal = refusal.New(refusal.Busy, "too many messages are waiting for the step of round %d; try again", t.published.round)
		t.process(m)
	}
	if t.collector.Closed() != wasClosed || t.intakeDue() < t.wakesAt {
		t.wakeLoop()
	}
	return debt == overdrawn
}

// curb turns the message of a client that is past its allowance into a refusal, and reports whether even that is sent.
func (t *Trainer) curb(m *parsed, debt standing) (answered bool) {
	if debt == ignored {
		t.meter.noteIgnored()
		return false
	}
	m.size, m.refusal = 0, refusal.New(refusal.Busy, "%s is sending or asking for far more than its rounds need; try again in a second", m.Client)
	return true
}

// processQueued weighs a question against the allowance again: it is small while it waits, but its answer is not.
func (t *Trainer) processQueued(m parsed) {
	if debt := t.allowance.standing(m.Client, t.now()); m.Kind == transport.Grad || debt == inCredit || t.curb(&m, debt) {
		t.process(m)
	}
}

// process acts on a message whose turn has come.
func (t *Trainer) process(m parsed) {
	cost := messageCost + m.size
	switch {
	case t.published.params == nil:
		t.refuse(m, refusal.New(refusal.Busy, "%v; try again", robustgd.ErrNoParams), 0)
	case m.Kind == transport.Grad:
		if t.offer(m) {
			cost = messageCost + 4*len(m.frame.Values) // JSON and float64 are no dearer when they are of use
		}
	case m.refusal != nil:
		t.refuse(m, m.refusal, 0)
	case m.Kind == transport.Get:
		cost += 4 * t.answerGet(m)
	default:
		info := jsonx.Marshal(t.info(m.Client))
		if limit := t.bus.MaxPayload(); int64(len(info)) > limit { // or the client would ask for ever
			t.refuse(m, refusal.New(refusal.TooLarge, "the list of the model's %d tensors takes %d bytes, and a message may have %d; "+
				"save the init file with fewer tensors or shorter names", len(t.layout.Tensors), len(info), limit), 0)
		} else {
			t.answer(m, info)
		}
		cost += len(info)
	}
	t.allowance.charge(m.Client, cost, t.now())
}

// offer passes a gradient to the round, and reports whether it was taken.
func (t *Trainer) offer(m parsed) bool {
	var out round.Outcome
	if f := m.frame; m.refusal != nil {
		out = t.collector.Reject(m.Client, f.Offset, m.refusal)
	} else {
		out = t.collector.Offer(t.now(), round.Piece{
			Client: m.Client, Round: f.Round, AnyRound: f.AnyRound, Total: f.Total, Offset: f.Offset,
			Values: f.Values, Loss: f.Loss, Coarse: f.Coarse,
		})
	}

	switch {
	case out.Refusal != nil:
		t.refuse(m, out.Refusal, out.Received)
	case m.frame.Ack:
		t.answer(m, jsonx.Marshal(transport.Answer{OK: true, Round: t.published.round, Received: out.Received}))
	}
	if out.Offence && len(t.offences) < round.MaxKnownClients {
		if t.offences == nil {
			t.offences = map[string]offence{}
		}
		t.offences[m.Client] = offence{t.offences[m.Client].times + 1, out.Refusal.Error()}
	}
	return out.Refusal == nil
}

func (t *Trainer) reportOffences(offences map[string]offence) {
	if len(offences) == 0 {
		return
	}
	for _, client := range slices.Sorted(maps.Keys(offences)) {
		t.engine.NoteInvalid(client, offences[client].times, offences[client].cause)
	}
}

func (t *Trainer) refuse(m parsed, why *refusal.Error, received int) {
	t.refusals.add(m.Client, why)
	t.meter.noteRefusal(why.Code)
	answer := transport.Refuse(t.published.round, why)
	answer.Received = received
	t.answer(m, jsonx.Marshal(answer))
}

func (t *Trainer) answer(m parsed, data []byte) {
	subject := m.Inbox
	if subject == "" {
		subject = transport.Reply.ClientSubject(t.name, m.Client)
	}
	_ = t.bus.Publish(subject, data) // the link is down, so the client asks again
}
