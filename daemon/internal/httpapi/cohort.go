package httpapi

import (
	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/transport"
)

// cohort takes a relay's list of its clients in a round.
func (q *request) cohort() {
	if data, ok := q.readUpTo(transport.MaxCohortBytes + 1); ok {
		msg := model.Message{Kind: transport.Cohort, Bytes: len(data)}
		msg.Cohort, msg.Refusal = transport.ParseCohortList(data)
		q.answer(q.ask(msg).Answer)
	}
}
