package httpapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

const (
	// smallBody is the largest that is read whole without further ado. A larger frame goes straight into its slot.
	smallBody = 16 << 10
	// BufferedBytes bounds the larger bodies that must be read whole: JSON, and any without a length.
	BufferedBytes = 32 << 20
	// headway is what a body must deliver within each [stallLimit].
	headway = 16 << 10
	// largestDrain is the most that is read of a body that is refused unseen.
	largestDrain = 128 << 20
	// retryGrace is how long an upload waits before it ends one on a newer connection.
	retryGrace = time.Second
)

var smallBodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// upload is a request whose body is being read.
type upload struct {
	connection uint64 // its serial
	cancel     func()
	done       chan struct{}
}

// gradient takes a frame or a JSON gradient, and with ?next answers with the round that follows.
func (q *request) gradient() {
	next, why := transport.ParseGetQuery(q.query)
	if why == nil && !q.runner.CanSave() { // the wait for a step would have no end in sight
		why = refusal.New(refusal.Busy, "the daemon cannot save its state; try again")
	}
	if why != nil {
		q.drain()
		q.refuse(why)
		return
	}
	reply, err := q.receive()
	if err != nil {
		q.w.Header().Set("Connection", "close")
		q.refuse(refusal.New(refusal.Busy, "the body did not arrive whole; send it again"))
		return
	}
	whole := reply.Answer.OK && reply.Answer.Received == q.runner.Size()
	switch {
	case !whole || !q.query.Has("next") || !q.awaitNews(reply.Answer.Round, reply.Lineage):
		q.answer(reply.Answer)
	case q.stillAuthorised():
		q.download(transport.GetRequest{Format: next.Format, Since: next.Since, Lineage: reply.Lineage})
	}
}

// receive passes the body to the model. An error is the connection's.
func (q *request) receive() (model.Reply, error) {
	ctx, finish := q.supersede()
	defer finish()
	defer q.interruptAt(ctx, q.control.SetReadDeadline)()
	body, length := &movingBody{q: q, ctx: ctx}, q.r.ContentLength

	var start [4]byte
	n, err := io.ReadFull(body, start[:])
	if err != nil && body.err != nil {
		return model.Reply{}, err
	}
	whole := io.MultiReader(bytes.NewReader(start[:n]), body)
	if transport.IsFrame(start[:n]) && length > smallBody {
		return q.receiveIntoSlot(whole, length)
	}
	return q.receiveWhole(whole, length)
}

// supersede ends the client's earlier upload, whose connection has most likely died, and waits until it has.
func (q *request) supersede() (ctx context.Context, finish func()) {
	ctx, cancel := context.WithCancel(context.Background())
	own := &upload{q.api.Listener.Serial(q.r.Context()), cancel, make(chan struct{})}
	q.yieldToRetries(own.connection)
	q.api.mu.Lock()
	earlier := q.client.upload
	q.client.upload = own
	q.api.mu.Unlock()
	if earlier != nil {
		earlier.cancel()
		<-earlier.done
	}
	return ctx, func() {
		cancel()
		q.api.mu.Lock()
		defer q.api.mu.Unlock()
		if q.client.upload == own {
			q.client.upload = nil
		}
		close(own.done)
	}
}

// yieldToRetries lets uploads on newer connections finish. On a busy machine, a request that broke off may be served
// after its own retry, and would end that.
func (q *request) yieldToRetries(connection uint64) {
	for {
		q.api.mu.Lock()
		other := q.client.upload
		q.api.mu.Unlock()
		if other == nil || other.connection < connection {
			return
		}
		select {
		case <-other.done:
		case <-time.After(retryGrace):
			return
		}
	}
}

// receiveWhole reads a body of a length, or of -1 for unknown, and then parses it.
func (q *request) receiveWhole(body io.Reader, length int64) (model.Reply, error) {
	// Each tolerated client may take a share, and there is still room for the rest.
	const longestNumber = 32
	limit := min(longestNumber*int64(q.runner.Size())+64<<10, max(BufferedBytes/int64(q.runner.Tolerate()+2), smallBody))
	tooLarge := func() model.Reply {
		return q.reject(refusal.New(refusal.TooLarge, "this model takes up to %d bytes of JSON; send more as frames, with a Content-Length", limit))
	}
	if length > limit {
		return tooLarge(), nil
	}
	if length < 0 {
		length = limit + 1
	}
	if length > smallBody {
		defer q.api.buffered.Add(-length)
		if q.api.buffered.Add(length) > BufferedBytes {
			return q.reject(refusal.New(refusal.Busy, "too many large JSON gradients are under way; try again")), nil
		}
	}

	data := smallBodies.Get().(*bytes.Buffer)
	defer smallBodies.Put(data)
	if data.Reset(); length > smallBody {
		data = bytes.NewBuffer(make([]byte, 0, max(q.r.ContentLength, 0)+bytes.MinRead))
	}
	if _, err := data.ReadFrom(io.LimitReader(body, limit+1)); err != nil {
		return model.Reply{}, err
	}
	if int64(data.Len()) > limit {
		return tooLarge(), nil
	}
	msg := model.Message{Kind: transport.Grad, Bytes: data.Len()}
	msg.Frame, msg.Refusal = transport.ParseGradient(data.Bytes())
	return q.submit(msg), nil
}

// receiveIntoSlot reads a frame into the place that the round lends for it.
func (q *request) receiveIntoSlot(body io.Reader, length int64) (model.Reply, error) {
	const largestValue, claim = 8, 4
	size := q.runner.Size()
	if limit := largestValue*int64(size) + transport.FrameOverhead + claim; length > limit {
		return q.reject(refusal.New(refusal.TooLarge, "the frame has %d bytes, and a whole gradient of this model at most %d", length, limit)), nil
	}

	msg := model.Message{Kind: transport.Grad, Bytes: int(length)}
	var loan *model.Reply
	frame, err := transport.ReadFrame(body, int(length), func(header transport.Frame, count int) []float32 {
		if msg.Frame = header; header.Total != size { // that is an offence only if the checksum is right
			return nil
		}
		loan = new(q.ask(model.Message{Kind: transport.Grad, Frame: header, Borrow: count, Bytes: int(length)}))
		return loan.Slot
	})
	if loan != nil && loan.Slot == nil {
		return *loan, nil
	}

	msg.Returns = loan != nil
	why, refused := errors.AsType[*refusal.Error](err)
	switch {
	case err == nil:
		msg.Frame = frame
	case refused:
		msg.Refusal = why
	default:
		if msg.Bytes = 0; msg.Returns {
			q.ask(msg)
		}
		return model.Reply{}, err
	}
	return q.submit(msg), nil
}

// submit passes on a gradient that has been read, unless its credential was revoked meanwhile.
func (q *request) submit(msg model.Message) model.Reply {
	if users := q.api.Users; users.Changes() != q.changes && users.Authorise(q.user, q.password, q.subject) != nil {
		msg.Refusal = refusal.New(refusal.Busy, "the credential has changed; log in again")
	}
	return q.ask(msg)
}

// reject tells the model of a body that will not be read.
func (q *request) reject(why *refusal.Error) model.Reply {
	q.drain()
	return q.ask(model.Message{Kind: transport.Grad, Refusal: why, Bytes: int(min(max(q.r.ContentLength, 0), largestDrain))})
}

// drain reads the rest of the body, since a client that is still sending would see a reset in place of the answer.
func (q *request) drain() {
	if q.r.ContentLength != 0 && q.r.ContentLength <= largestDrain {
		_, _ = io.CopyN(io.Discard, &movingBody{q: q, ctx: q.r.Context()}, largestDrain) // it ends with the body or the connection
	}
}

// movingBody reads a request's body for as long as it makes headway, and ctx lasts.
type movingBody struct {
	q    *request
	ctx  context.Context
	left int   // to be read before the deadline is put off
	err  error // of the connection
}

func (b *movingBody) Read(p []byte) (n int, err error) {
	if b.left <= 0 {
		b.left = headway
		_ = b.q.control.SetReadDeadline(time.Now().Add(stallLimit)) // it fails only on a closed connection, as the read then does
	}
	if err = b.ctx.Err(); err == nil { // after the deadline, which would undo an interruption
		n, err = b.q.r.Body.Read(p)
	}
	if b.left -= n; err != nil && !errors.Is(err, io.EOF) {
		b.err = err
	}
	return n, err
}
