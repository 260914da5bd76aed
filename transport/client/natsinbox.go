package client

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/transport"
)

const (
	// maxBytesUnderWay is well below the backlog at which a broker drops messages or cuts the connection.
	maxBytesUnderWay = 2 << 20
	maxWindow        = 32 // requests
	// An answer that takes longer than this means that requests are queueing on a slow link.
	targetDelay = time.Second
	// answerTimeout is how long a request may go unanswered on a link with nothing else under way.
	answerTimeout = 2 * time.Second
	// drainTimeout is only a backstop: missed pings end a dead connection sooner.
	drainTimeout = 10 * time.Minute
	// inboxSize holds a refusal of every frame that can be under way, and a subscription's broadcasts.
	inboxSize = maxWindow*framesPerAck + maxBroadcasts
)

// inbox makes requests over NATS, and sorts all that arrives. It is read only while the user is in a call.
type inbox struct {
	*session
	conn     *nats.Conn
	prefix   string // of the reply subjects, each of which ends in a request's ID
	messages chan *nats.Msg
	timer    *time.Timer
	lastID   uint64
	window   int // requests that may be under way
	misses   int // requests in a row that got no answer on an unbroken connection

	broadcasts broadcasts
	unawaited  uint64 // the ID of the last message that gets an answer only if it is refused
	objection  error  // that refusal
}

func newInbox(s *session, conn *nats.Conn) (*inbox, error) {
	in := &inbox{session: s, conn: conn, prefix: conn.NewInbox() + ".", messages: make(chan *nats.Msg, inboxSize), timer: time.NewTimer(0), window: 1}
	in.broadcasts = broadcasts{conn: conn, messages: in.messages}
	_, err := conn.ChanSubscribe(in.prefix+"*", in.messages)
	return in, err
}

// connection tells one connection from the next.
func (in *inbox) connection() uint64 { return in.conn.Stats().Reconnects }

func (in *inbox) publish(subject string, id uint64, data []byte) error {
	if err := in.conn.PublishRequest(subject, in.prefix+strconv.FormatUint(id, 10), data); err != nil {
		return fmt.Errorf("%w: %w", errLost, err)
	}
	return nil
}

// tell publishes a message whose refusal, if one comes, becomes the objection.
func (in *inbox) tell(subject string, data []byte) error {
	in.lastID++
	in.unawaited, in.objection = in.lastID, nil
	return in.publish(subject, in.lastID, data)
}

// request publishes a message, and returns its answer.
func (in *inbox) request(ctx context.Context, subject string, data []byte) (answer []byte, err error) {
	err = in.exchange(ctx, 1, 1,
		func(_ int, id uint64) error { return in.publish(subject, id, data) },
		func(_ int, data []byte) error {
			answer = data
			return nil
		})
	return answer, err
}

// exchange makes n requests that each move so many values, as many at a time as the link carries in about targetDelay,
// and hands over each answer. It stops at the first error; answers that come after that are ignored.
func (in *inbox) exchange(ctx context.Context, n, values int, ask func(i int, id uint64) error, take func(i int, data []byte) error) error {
	firstID, connection := in.lastID+1, in.connection()
	in.lastID += uint64(n)
	widest := min(max(maxBytesUnderWay/4/values, 1), maxWindow)
	in.window = min(in.window, widest)
	askedAt := make([]time.Time, 0, n)
	for taken := range n {
		for i := len(askedAt); i < min(n, taken+in.window); i++ {
			askedAt = append(askedAt, time.Now())
			if err := ask(i, firstID+uint64(i)); err != nil {
				return err
			}
		}
		i, data, err := in.awaitAnswer(ctx, firstID, len(askedAt), connection)
		if err != nil {
			return err
		}
		if time.Since(askedAt[i]) > targetDelay {
			in.window = max(in.window/2, 1)
		} else if n > 1 {
			in.window = min(in.window+1, widest)
		}
		if err := take(i, data); err != nil {
			return err
		}
	}
	return nil
}

// awaitAnswer waits for the answer to any of n requests, and returns which.
func (in *inbox) awaitAnswer(ctx context.Context, firstID uint64, n int, connection uint64) (int, []byte, error) {
	in.timer.Reset(answerTimeout)
	for drained := false; ; {
		msg, expired, err := in.receive(ctx)
		switch {
		case err != nil:
			return 0, nil, err
		case msg != nil:
			switch i := in.idOf(msg) - firstID; {
			case i >= uint64(n):
				in.file(msg)
			case len(msg.Data) == 0: // the broker's word that nobody listens
				return 0, nil, in.missed()
			case isDaemons(msg.Data):
				in.misses = 0
				in.observe(Unreachable, nil)
				return int(i), msg.Data, nil
			}
		case in.connection() != connection:
			return 0, nil, errLost
		case expired && drained:
			return 0, nil, in.missed()
		case expired:
			// A slow link looks like a loss, and asking again would slow it further. A ping queues behind
			// all that is under way in both directions, so only silence after its pong means a loss.
			drainCtx, cancel := context.WithTimeout(ctx, drainTimeout)
			_ = in.conn.FlushWithContext(drainCtx) // a failure shows in ctx or as a new connection
			cancel()
			drained = true
			in.timer.Reset(answerTimeout)
		}
	}
}

func (in *inbox) missed() error {
	if in.misses++; in.misses > 1 && in.conn.IsConnected() {
		in.unreachable("the broker is up, but the daemon does not answer; still trying", errLost)
	}
	return errLost
}

// receive waits for a message, a new connection, or the timer.
func (in *inbox) receive(ctx context.Context) (msg *nats.Msg, expired bool, err error) {
	select {
	case msg = <-in.messages:
		return msg, false, nil
	case <-in.timer.C:
		expired = true
	case <-in.wake:
	case <-in.alive.Done():
	case <-ctx.Done():
	}
	return nil, expired, in.stopped(ctx)
}

// idOf returns the ID of the request that a message answers, or 0 for a broadcast.
func (in *inbox) idOf(msg *nats.Msg) uint64 {
	suffix, isReply := strings.CutPrefix(msg.Subject, in.prefix)
	if !isReply {
		return 0
	}
	id, _ := strconv.ParseUint(suffix, 10, 64)
	return id
}

// file deals with a message that no request is waiting for.
func (in *inbox) file(msg *nats.Msg) {
	switch id := in.idOf(msg); {
	case id == 0:
		in.broadcasts.receive(msg)
	case id == in.unawaited && len(msg.Data) == 0:
		in.objection = errLost
	case id <= in.unawaited && !transport.IsFrame(msg.Data) && isDaemons(msg.Data):
		// The refusal of an earlier gradient is of no more concern, but may carry a warning.
		if _, err := in.readAnswer(msg.Data); id == in.unawaited {
			in.objection = err
		}
	}
}

// fileAll deals with what has arrived so far. No exchange may be under way.
func (in *inbox) fileAll() {
	for len(in.messages) > 0 {
		in.file(<-in.messages)
	}
}
