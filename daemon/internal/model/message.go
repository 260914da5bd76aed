package model

import (
	"time"

	"github.com/robustgd/robustgd/daemon/internal/params"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// Message is what a client sent, as an adapter has parsed it.
type Message struct {
	Kind   transport.Kind // Grad, Get, Info, Model, Report or Cohort
	Client string
	From   Sender
	At     time.Time // by the wall clock, which is only reported
	Bytes  int       // on the wire

	Frame   transport.Frame      // of a Grad; its values are not used after Handle returns
	Get     transport.GetRequest // with a Count of at least 1
	Report  transport.Figures
	Cohort  transport.CohortList
	Refusal *refusal.Error // why it could not be parsed, or was not

	Observer bool // the sender only reads, so it is no part of the fleet and no round waits for it

	// An adapter that reads a frame straight into its slot sends two messages. The first has the frame's header, and
	// borrows room for so many values. If its reply has a Slot, the second must return that, whatever has happened:
	// with the filled Slot as the frame's values, or with none.
	Borrow  int
	Returns bool
}

// Sender is an adapter's way back to a client. The model only passes it on.
type Sender interface {
	// Send must not wait for the client. It takes over the reply's Params.
	Send(Reply)
}

// Reply answers a message with parameters, or information, or else an Answer. The zero Reply is no reply.
type Reply struct {
	To     Sender
	Answer transport.Answer
	Info   *transport.ModelInfo
	Params *params.Round // to be released
	Get    transport.GetRequest
	// Difference stands in for Params, unless it is nil. Get.Count is then its span.
	Difference *params.Difference

	Slot    []float32
	Lineage string // in which a gradient was taken, if it named one
}
