package model

import (
	"maps"
	"slices"
	"time"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/transport"
)

// offence counts one client's invalid gradients.
type offence struct {
	times int
	cause string
}

// Throttle comes before a message is parsed. If its sender is past its allowance, it returns the refusal to put in
// the message, and whether the message deserves even that.
func (m *Model) Throttle(now time.Duration, client string) (why *refusal.Error, handle bool) {
	standing := m.allowance.standing(client, now)
	if standing == inCredit {
		return nil, true
	}
	if standing == ignored {
		m.ignored++
	}
	return refusal.New(refusal.Busy, "%s is sending or asking for far more than its rounds need; try again in a second", client), standing != ignored
}

// Handle takes a message. One that must wait for a step is answered later, in an [Output].
func (m *Model) Handle(now time.Duration, msg Message) Reply {
	msg.Observer = msg.Observer || msg.Get.Observe || msg.Kind == transport.Cohort
	if !msg.Observer {
		m.collector.Heard(now, msg.At, msg.Client)
	}
	if m.mustWait(msg) {
		if m.queue.push(msg) {
			return Reply{}
		}
		msg.Refusal = refusal.New(refusal.Busy, "too many messages are waiting for the step of round %d; try again", m.shown.round)
	}
	return m.answer(now, msg)
}

func (m *Model) betweenRounds() bool { return m.phase == Stepping || m.phase == Saving }

// mustWait holds back all but the rest of a download, and questions while saves are failing.
func (m *Model) mustWait(msg Message) bool {
	continues := msg.Get.Offset > 0 && msg.Get.Round != nil && *msg.Get.Round <= m.shown.round
	return m.betweenRounds() && !continues && (msg.Kind == transport.Grad || m.failure == nil)
}

// enter begins a phase in which messages are taken, and gives those that were waiting their turn.
func (m *Model) enter(now time.Duration, phase Phase) {
	m.phase = phase
	m.noteClosed()
	for !m.betweenRounds() && !m.queue.empty() {
		m.answerQueued(now, m.queue.pop())
	}
}

// answerQueued weighs a question against the allowance again: it is small while it waits, but its answer is not.
func (m *Model) answerQueued(now time.Duration, msg Message) {
	if msg.Kind != transport.Grad {
		if why, _ := m.Throttle(now, msg.Client); why != nil {
			msg.Refusal = why
		}
	}
	if reply := m.answer(now, msg); reply.To != nil {
		m.out.Replies = append(m.out.Replies, reply)
	}
}

// answer acts on a message whose turn has come, and charges its sender.
func (m *Model) answer(now time.Duration, msg Message) (reply Reply) {
	cost := msg.Bytes
	switch {
	case m.shown.lineage == "":
		reply = m.refuse(msg, refusal.New(refusal.Busy, "%v; try again", robustgd.ErrNoParams))
	case msg.Kind == transport.Grad:
		if reply = m.offer(now, msg); reply.Answer.Code == "" {
			cost = 4 * len(msg.Frame.Values) // JSON and float64 are no dearer when they are of use
		}
	case msg.Refusal != nil:
		reply = m.refuse(msg, msg.Refusal)
	case msg.Kind == transport.Model:
		reply = m.lend(msg)
		cost += 4 * reply.Get.Count
	case msg.Kind == transport.Cohort:
		reply = m.expect(now, msg)
	case msg.Kind == transport.Get:
		reply = m.get(now, msg)
		cost += 4 * reply.Get.Count
	default:
		const tensorCost = 96 // about its bytes in JSON
		reply = Reply{To: msg.From, Info: m.info(now, msg.Client)}
		cost += tensorCost * len(reply.Info.Tensors)
	}
	m.allowance.charge(msg.Client, messageCost+cost, now)
	return reply
}

// offer passes a frame of a gradient to the round.
func (m *Model) offer(now time.Duration, msg Message) Reply {
	piece := pieceOf(msg)
	if tag := msg.Frame.Lineage; msg.Refusal == nil && tag != 0 && tag != m.shown.lineageTag {
		msg.Refusal = errOtherLineage
		m.collector.Fetching(now, msg.Client, m.shown.round, 0) // as it is about to
	}
	if msg.Refusal == nil && msg.Frame.Count > 0 && m.shown.compression == "" { // its stated error would excuse corruption
		msg.Refusal = refusal.New(refusal.Malformed, "the gradient is compressed, but this model has no compression")
	}
	if msg.Refusal != nil {
		if piece.Values = nil; msg.Returns {
			m.collector.Return(now, piece)
		}
		return m.acknowledge(msg, m.collector.Reject(msg.Client, piece.Offset, msg.Refusal))
	}
	if piece.Offset == 0 {
		m.params.Reading(msg.Client, nil)
	}
	switch {
	case msg.Returns:
		return m.acknowledge(msg, m.collector.Return(now, piece))
	case msg.Borrow > 0:
		slot, out := m.collector.Lend(now, piece, msg.Borrow)
		reply := m.acknowledge(msg, out)
		reply.To, reply.Slot = msg.From, slot
		return reply
	}
	return m.acknowledge(msg, m.collector.Offer(now, piece))
}

// expect passes a relay's cohort to the round.
func (m *Model) expect(now time.Duration, msg Message) Reply {
	number, why := m.locate(transport.GetRequest{Round: msg.Cohort.Round, Lineage: msg.Cohort.Lineage})
	switch {
	case why != nil:
	case number < m.shown.round:
		why = refusal.New(refusal.Stale, "the cohort is for round %d, but round %d is open", number, m.shown.round)
	default:
		why = m.collector.Expect(now, msg.Client, msg.Cohort.Clients)
		m.noteClosed()
	}
	if why != nil {
		return m.refuse(msg, why)
	}
	return Reply{To: msg.From, Answer: transport.Answer{OK: true, Round: number}}
}

func pieceOf(msg Message) round.Piece {
	f := msg.Frame
	return round.Piece{
		Client: msg.Client, Round: f.Round, AnyRound: f.AnyRound, Total: f.Total, Offset: f.Offset,
		Values: f.Values, Loss: f.Loss, Coarse: f.Coarse, CodecError: f.CodecError, Examples: f.Examples,
	}
}

// acknowledge reports what the round made of a frame. A frame that was taken gets a reply only if it asked for one.
func (m *Model) acknowledge(msg Message, out round.Outcome) (reply Reply) {
	m.noteClosed()
	if out.Offence && len(m.offences) < round.MaxKnownClients {
		if m.offences == nil {
			m.offences = map[string]offence{}
		}
		m.offences[msg.Client] = offence{m.offences[msg.Client].times + 1, out.Refusal.Error()}
	}
	switch {
	case out.Refusal != nil:
		reply = m.refuse(msg, out.Refusal)
	case msg.Frame.Ack:
		reply = Reply{To: msg.From, Answer: transport.Answer{OK: true, Round: m.shown.round}}
	}
	reply.Answer.Received = out.Received
	if msg.Frame.Lineage != 0 {
		reply.Lineage = m.shown.lineage
	}
	return reply
}

func (m *Model) reportOffences() {
	if len(m.offences) == 0 {
		return
	}
	for _, client := range slices.Sorted(maps.Keys(m.offences)) {
		m.learner.NoteInvalid(client, m.offences[client].times, m.offences[client].cause)
	}
	m.offences = nil
}

// locate returns the round that a request is for, and why it cannot be answered, if so.
func (m *Model) locate(get transport.GetRequest) (number uint64, why *refusal.Error) {
	if number = m.shown.round; get.Round != nil {
		number = *get.Round
	}
	switch {
	case get.Lineage != "" && get.Lineage != m.shown.lineage:
		why = errOtherLineage
	case number > m.shown.round:
		why = refusal.New(refusal.Future, "there is no round %d yet, and round %d is open", number, m.shown.round)
	case get.Offset >= m.config.Size:
		why = m.errBeyond(get.Offset)
	}
	return number, why
}

func (m *Model) errBeyond(offset int) *refusal.Error {
	return refusal.New(refusal.WrongSize, "offset %d is beyond the model's %d values", offset, m.config.Size)
}

// get answers a request for parameters.
func (m *Model) get(now time.Duration, msg Message) Reply {
	get, size := msg.Get, m.config.Size
	number, why := m.locate(get)
	if why != nil {
		return m.refuse(msg, why)
	}
	held := m.params.Find(number)
	if held == nil {
		m.noteFetching(now, msg, number, 0)
		return m.refuse(msg, refusal.New(refusal.Stale, "the parameters of round %d are gone, and round %d is open", number, m.shown.round))
	}
	reply := Reply{To: msg.From, Params: held}
	if span := held.Since(get.Since).Span(get.Offset, get.Count); span > 0 && get.Format != "json" {
		get.Count, reply.Difference = span, held.Since(get.Since)
	}
	if get.Count = min(get.Count, size-get.Offset); get.Count < size {
		m.params.Reading(msg.Client, held)
	}
	m.noteFetching(now, msg, number, get.Offset+get.Count)
	reply.Get = get
	return reply
}

func (m *Model) noteFetching(now time.Duration, msg Message, round uint64, end int) {
	if !msg.Observer {
		m.collector.Fetching(now, msg.Client, round, end)
	}
}

var errOtherLineage = refusal.New(refusal.Stale, "the model has another lineage now, as after a restart; get the parameters again")

func (m *Model) refuse(msg Message, why *refusal.Error) Reply {
	m.refusals.add(msg.Client, why)
	m.refused[why.Code]++
	reply := Reply{To: msg.From, Answer: transport.Refuse(m.shown.round, why)}
	reply.Answer.Warning = m.collector.Warning(msg.Client)
	if why == errOtherLineage {
		reply.Answer.Lineage = m.shown.lineage
	}
	return reply
}
