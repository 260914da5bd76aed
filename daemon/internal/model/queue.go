package model

import (
	"slices"

	"github.com/robustgd/robustgd/transport"
)

// QueueBytes bounds the messages that wait for one model's step.
const QueueBytes = 32 << 20

// queuedJSONValues bounds the parameters that one client may wait for as JSON. The next round waits while they
// are written, which takes a hundred times as long as for a frame.
const queuedJSONValues = 2 * transport.MaxJSONValues

// load is what one client has in the queue.
type load struct{ bytes, jsonValues int }

// queue holds the messages that arrive during a step, in order.
type queue struct {
	messages []Message
	bytes    int
	byClient map[string]load
	share    int // the most for one client, so that all the tolerated liars together leave room for the rest
}

func newQueue(tolerate int) queue {
	return queue{byClient: map[string]load{}, share: queueShare(tolerate)}
}

func queueShare(tolerate int) int { return QueueBytes / (tolerate + 2) }

func queuedBytes(msg Message) int {
	if msg.Returns { // its values are in their slot
		return messageCost
	}
	const longestName = 64
	return messageCost + 4*len(msg.Frame.Values) + longestName*len(msg.Cohort.Clients)
}

func jsonValues(msg Message) int {
	if msg.Get.Format == "json" {
		return msg.Get.Count
	}
	return 0
}

func (q *queue) empty() bool { return len(q.messages) == 0 }

// push reports whether there was room. There always is for the return of a slot.
func (q *queue) push(msg Message) bool {
	if own := q.byClient[msg.Client]; !msg.Returns {
		if q.bytes+queuedBytes(msg) > QueueBytes || own.bytes >= q.share || own.jsonValues >= queuedJSONValues {
			return false
		}
		msg.Frame.Values = slices.Clone(msg.Frame.Values) // the sender's buffer is about to be reused
	}
	q.messages = append(q.messages, msg)
	q.count(msg, +1)
	return true
}

func (q *queue) pop() Message {
	msg := q.messages[0]
	q.messages[0], q.messages = Message{}, q.messages[1:]
	q.count(msg, -1)
	return msg
}

// takeQuestions removes the messages that are no gradients.
func (q *queue) takeQuestions() (taken []Message) {
	q.messages = slices.DeleteFunc(q.messages, func(msg Message) bool {
		if msg.Kind != transport.Grad {
			taken = append(taken, msg)
			q.count(msg, -1)
		}
		return msg.Kind != transport.Grad
	})
	return taken
}

// count adds a message to the totals, or with a sign of -1 takes it off.
func (q *queue) count(msg Message, sign int) {
	own, bytes := q.byClient[msg.Client], sign*queuedBytes(msg)
	q.bytes += bytes
	q.byClient[msg.Client] = load{own.bytes + bytes, own.jsonValues + sign*jsonValues(msg)}
	if own.bytes+bytes == 0 {
		delete(q.byClient, msg.Client)
	}
}
