package trainer

import (
	"slices"

	"github.com/robustgd/robustgd/transport"
)

// QueueBytes bounds the messages that wait for one model's step.
const QueueBytes = 32 << 20

// queue holds the messages that arrive during a step, in order.
type queue struct {
	messages []parsed
	bytes    int
	byClient map[string]int
	share    int // the most for one client, so that all the tolerated liars together leave room for the rest
}

func newQueue(tolerate int) queue {
	return queue{byClient: map[string]int{}, share: queueShare(tolerate)}
}

func queueShare(tolerate int) int { return QueueBytes / (tolerate + 2) }

func (m parsed) bytes() int { return messageCost + 4*len(m.frame.Values) }

// push reports whether there was room.
func (q *queue) push(m parsed) bool {
	own := q.byClient[m.Client]
	if q.bytes+m.bytes() > QueueBytes || own >= q.share {
		return false
	}
	m.Data, m.frame.Values = nil, slices.Clone(m.frame.Values) // the sender's buffer is about to be reused
	q.messages = append(q.messages, m)
	q.bytes, q.byClient[m.Client] = q.bytes+m.bytes(), own+m.bytes()
	return true
}

func (q *queue) pop() (parsed, bool) {
	if len(q.messages) == 0 {
		return parsed{}, false
	}
	m := q.messages[0]
	q.messages[0], q.messages = parsed{}, q.messages[1:]
	q.forget(m)
	return m, true
}

// takeQuestions removes the messages that are no gradients.
func (q *queue) takeQuestions() (taken []parsed) {
	q.messages = slices.DeleteFunc(q.messages, func(m parsed) bool {
		if m.Kind != transport.Grad {
			taken = append(taken, m)
			q.forget(m)
		}
		return m.Kind != transport.Grad
	})
	return taken
}

func (q *queue) forget(m parsed) {
	q.bytes -= m.bytes()
	if q.byClient[m.Client] -= m.bytes(); q.byClient[m.Client] == 0 {
		delete(q.byClient, m.Client)
	}
}
