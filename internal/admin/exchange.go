package admin

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/transport"
)

// LimitHeader tells the daemon the largest answer that can reach the asker. A larger one would close the link to
// the asker's leaf node.
const LimitHeader = "Robustgd-Max-Payload"

// silenceTimeout is how long after another's answer a daemon has to list its models, which waits for no step.
const silenceTimeout = 5 * time.Second

// exchange sends a request, and returns the daemon's answer. Others may answer first, as a JetStream stream that
// records the subject does. The server then no longer reports that nobody listens, so exchange finds that out itself.
func (c *Conn) exchange(ctx context.Context, subject string, body []byte) ([]byte, error) {
	request := &nats.Msg{Subject: subject, Reply: c.nats.NewInbox(), Data: body}
	request.Header = nats.Header{LimitHeader: {strconv.FormatInt(c.maxPayload(), 10)}}
	answers, err := c.nats.SubscribeSync(request.Reply)
	if err != nil {
		return nil, err
	}
	defer answers.Unsubscribe() //nolint:errcheck // it fails only on a closed connection
	if err := c.nats.PublishMsg(request); err != nil {
		return nil, err
	}

	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	for watching := false; ; watching = true {
		answer, err := answers.NextMsgWithContext(ctx)
		switch {
		case err != nil && ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err != nil:
			return nil, err
		case fromDaemon(answer.Data):
			return answer.Data, nil
		case watching:
		case subject == transport.ModelsSubject:
			defer time.AfterFunc(silenceTimeout, func() { abandon(nats.ErrNoResponders) }).Stop()
		default:
			go c.watchModels(ctx, abandon)
		}
	}
}

// watchModels abandons a request once no daemon lists its models any more.
func (c *Conn) watchModels(ctx context.Context, abandon func(error)) {
	for ticks := time.Tick(watchEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if _, err := c.exchange(ctx, transport.ModelsSubject, nil); errors.Is(err, nats.ErrNoResponders) {
			abandon(errDaemonGone)
		}
	}
}

// fromDaemon reports whether a message is a piece of a download, or a JSON object that is not JetStream's.
func fromDaemon(data []byte) bool {
	var foreign struct {
		Stream jsontext.Value `json:"stream"`
		Error  jsontext.Value `json:"error"`
	}
	return bytes.HasPrefix(data, []byte{PieceMark}) ||
		bytes.HasPrefix(data, []byte("{")) && json.Unmarshal(data, &foreign) == nil && foreign.Stream == nil && foreign.Error == nil
}

func (c *Conn) maxPayload() int64 { return c.settings.Payload(c.nats.MaxPayload()) }
