package httpapi

import (
	"io"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/transport"
)

// report takes an evaluator's figures.
func (q *request) report() {
	data, ok := q.readUpTo(transport.MaxReportBytes + 1)
	if !ok {
		return
	}
	replied := make(replies, 1)
	msg := model.Message{Kind: transport.Report, Client: q.key.name, From: replied, Bytes: len(data)}
	msg.Report, msg.Refusal = transport.ParseFigures(data)
	q.runner.Report(msg)
	select {
	case reply := <-replied:
		q.answer(reply.Answer)
	default: // the lease has ended
		why, _ := q.api.Models.Absent(q.key.model)
		q.refuse(why)
	}
}

// readUpTo reads a small body. It is not ok if the client has gone.
func (q *request) readUpTo(limit int64) (data []byte, ok bool) {
	_ = q.control.SetReadDeadline(time.Now().Add(stallLimit)) // it fails only on a closed connection, as the read then does
	data, err := io.ReadAll(io.LimitReader(q.r.Body, limit))
	return data, err == nil
}
