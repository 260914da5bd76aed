package model

import (
	"slices"

	"github.com/robustgd/robustgd/transport"
)

// QueueBytes bounds the messages that wait for one model's step.
const QueueBytes = 32 << 20

// queue holds the messages that arrive during a step, in order.
type queue struct {
	messages []Message
	bytes    int
	byClient map[string]int
	share    int // the most for one client, so that all the tolerated liars together leave room for the rest
}

func newQueue(tolerate int) queue {
	return queue{byClient: map[string]int{}, share: queueShare(tolerate)}
}

func queueShare(tolerate int) int { return QueueBytes / (tolerate + 2) }

func queuedBytes(msg Message) int {
	if msg.Returns { // its values are in their slot
		return messageCost
	}
	const longestName = 64
	return messageCost + 4*len(msg.Frame.Values) + longestName*len(msg.Cohort.Clients)
}

func (q *queue) empty() bool { return len(q.messages) == 0 }

// push reports whether there was room. There always is for the return of a slot.
func (q *queue) push(msg Message) bool {
	own, bytes := q.byClient[msg.Client], queuedBytes(msg)
	if !msg.Returns {
		if q.bytes+bytes > QueueBytes || own >= q.share {
			return false
		}
		msg.Frame.Values = slices.Clone(msg.Frame.Values) // the sender's buffer is about to be reused
	}
	q.messages = append(q.messages, msg)
	q.bytes, q.byClient[msg.Client] = q.bytes+bytes, own+bytes
	return true
}

func (q *queue) pop() Message {
	msg := q.messages[0]
	q.messages[0], q.messages = Message{}, q.messages[1:]
	q.forget(msg)
	return msg
}

// takeQuestions removes the messages that are no gradients.
func (q *queue) takeQuestions() (taken []Message) {
	q.messages = slices.DeleteFunc(q.messages, func(msg Message) bool {
		if msg.Kind != transport.Grad {
			taken = append(taken, msg)
			q.forget(msg)
		}
		return msg.Kind != transport.Grad
	})
	return taken
}

func (q *queue) forget(msg Message) {
	q.bytes -= queuedBytes(msg)
	q.byClient[msg.Client] -= queuedBytes(msg)
	if q.byClient[msg.Client] == 0 {
		delete(q.byClient, msg.Client)
	}
}
