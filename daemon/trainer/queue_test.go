package trainer

import (
	"testing"

	"github.com/robustgd/robustgd/transport"
)

// tally is a bus that counts the bytes on each subject.
type tally map[string]int

func (b tally) Publish(subject string, data []byte) error { b[subject] += len(data); return nil }
func (tally) Flush() error                                { return nil }
func (tally) MaxPayload() int64                           { return 1 << 20 }
func (tally) HasSubscribers(string) bool                  { return false }

// The test plays the loop itself, since only so can it make a step last.
func TestQuestionsThatWaitedForAStepKeepToTheAllowance(t *testing.T) {
	const size, questions = 65_536, 4000
	bus := tally{}
	trainer := start(t, "size = 65536\nclients = 1", bus)
	trainer.Handle(Message{Kind: transport.Grad, Client: "honest", Data: transport.Frame{Total: size, Values: make([]float32, size)}.Append(nil)})
	for range questions {
		trainer.Handle(Message{Kind: transport.Get, Client: "greedy"})
	}
	trainer.Handle(Message{Kind: transport.Get, Client: "honest"})
	trainer.advance()

	allowed := trainer.allowance.limit + trainer.allowance.earned(trainer.now()) + spareRate
	if greedy, honest := bus["robustgd.m.reply.greedy"], bus["robustgd.m.reply.honest"]; float64(greedy) > allowed || honest < 4*size {
		t.Fatalf("one client was sent %d bytes where %.0f are allowed, and the other %d", greedy, allowed, honest)
	}
}
