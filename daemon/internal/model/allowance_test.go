package model

import (
	"testing"

	"github.com/robustgd/robustgd/transport"
)

// tally is a sender that counts the bytes of parameters that it is sent.
type tally struct{ bytes int }

func (t *tally) Send(reply Reply) {
	if reply.Params != nil {
		t.bytes += 4 * reply.Get.Count
	}
}

func TestQuestionsThatWaitedForAStepKeepToTheAllowance(t *testing.T) {
	const size, questions = 65_536, 4000
	var greedy, honest tally
	s := newSession(t, "size = 65536\nclients = 1\noptimizer.step = 1")
	s.Handle(0, Message{Kind: transport.Grad, Client: "honest", Frame: transport.Frame{Total: size, Values: make([]float32, size)}})
	for range questions {
		s.Handle(0, Message{Kind: transport.Get, Client: "greedy", From: &greedy, Get: transport.GetRequest{Count: size}})
	}
	s.Handle(0, Message{Kind: transport.Get, Client: "honest", From: &honest, Get: transport.GetRequest{Count: size}})
	s.run([]string{"step"})
	s.run([]string{"save"})

	allowed := s.allowance.limit + s.allowance.earned(0) + spareRate
	if greedy.bytes == 0 || float64(greedy.bytes) > allowed || honest.bytes < 4*size {
		t.Fatalf("one client was sent %d bytes where %.0f are allowed, and the other %d", greedy.bytes, allowed, honest.bytes)
	}
}

func TestAClientCannotQueueMuchJSONAheadOfTheNextRound(t *testing.T) {
	const size, part = transport.MaxJSONValues, 16
	var greedy, device tally
	s := newSession(t, "size = 16384\nclients = 1\noptimizer.step = 1")
	s.Handle(0, Message{Kind: transport.Grad, Client: "honest", Frame: transport.Frame{Total: size, Values: make([]float32, size)}})
	for offset := 0; offset < size; offset += part {
		s.Handle(0, Message{Kind: transport.Get, Client: "greedy", From: &greedy, Get: transport.GetRequest{Format: "json", Count: size}})
		s.Handle(0, Message{Kind: transport.Get, Client: "device", From: &device, Get: transport.GetRequest{Format: "json", Offset: offset, Count: part}})
	}
	s.run([]string{"step"})
	s.run([]string{"save"})

	if greedy.bytes != 2*4*size || device.bytes != 4*size {
		t.Fatalf("the greedy client was sent %d values, and the one that asked for each once %d", greedy.bytes/4, device.bytes/4)
	}
}
