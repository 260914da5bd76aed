package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/daemon/internal/params"
	"github.com/robustgd/robustgd/transport"
)

const (
	// pieceValues is how much of a download is written between two signs of life.
	pieceValues = 1 << 16
	// While the socket takes each piece at once, up to mostPieces go in one write, which costs the kernel less.
	atOnce, mostPieces = 10 * time.Millisecond, 4
	// wholeJSON is the most values that are encoded before they are sent. More are streamed, without a length.
	wholeJSON = 2048
)

func (q *request) params() {
	get, why := transport.ParseGetQuery(q.query)
	switch {
	case why != nil:
		q.answer(q.ask(model.Message{Kind: transport.Get, Refusal: why}).Answer)
	case get.After == nil:
		q.download(get)
	case !q.awaitNews(*get.After, get.Lineage):
		q.allowWriting()
		q.w.WriteHeader(http.StatusNoContent)
	case q.stillAuthorised():
		q.download(get)
	}
}

// awaitNews reports whether a round of a lineage is over, and waits for that as long as a proxy would.
func (q *request) awaitNews(round uint64, lineage string) bool {
	timeout := time.NewTimer(longestWait)
	defer timeout.Stop()
	for {
		unchanged := q.runner.Params().While(round, lineage)
		if unchanged == nil {
			return true
		}
		select {
		case <-unchanged:
			continue
		case <-timeout.C:
		case <-q.r.Context().Done():
		case <-q.runner.Stopped():
		}
		return false
	}
}

// download answers with parameters, straight from the shared ones.
func (q *request) download(get transport.GetRequest) {
	size := q.runner.Size()
	count := min(cmp.Or(get.Count, size), size-get.Offset)
	d := &download{ResponseWriter: q.w, q: q, end: get.Offset + count, observe: get.Observe}
	since := get.Since // a difference is sent only whole
	get.Count, get.Since = max(min(count, pieceValues), 1), nil
	reply := q.ask(model.Message{Kind: transport.Get, Get: get})
	if reply.Params == nil {
		q.answer(reply.Answer)
		return
	}
	r := reply.Params
	defer r.Release()
	defer q.interruptAt(r.Dropped(), q.control.SetWriteDeadline)()
	d.round, d.position, d.reported, d.valueBytes = r, get.Offset, get.Offset+get.Count, 4

	defer q.api.Listener.Batch(q.r.Context())()
	defer q.control.Flush()
	q.w.Header().Set("Robustgd-Lineage", r.Lineage)
	switch difference := r.Since(since); {
	case get.Format == "json":
		d.writeJSON(get.Offset, count)
	case difference != nil && count == size:
		d.valueBytes = float64(len(difference.Whole())) / float64(size)
		d.writeFrame("-difference", difference.Whole())
	default:
		d.writeFrame("", r.Parts(get.Offset, count)...)
	}
}

// interruptAt ends a blocked read or write when ctx does, until stop is called.
func (q *request) interruptAt(ctx context.Context, setDeadline func(time.Time) error) (stop func()) {
	interrupted := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = setDeadline(time.Unix(1, 0)) // it fails only on a closed connection
	})
	return func() {
		if !cancel() {
			<-interrupted
		}
	}
}

// download writes parameters piece by piece. Each piece gets its own time, and goes to the model as a request for it
// would on NATS: as a sign of life, against the client's allowance, and to keep its round in memory.
type download struct {
	http.ResponseWriter
	q       *request
	round   *params.Round
	observe bool

	valueBytes              float64 // about what a value takes
	position, reported, end int     // indices of values
}

func (d *download) writeJSON(offset, count int) {
	const typicalNumber = len("-0.012345678,")
	d.valueBytes = float64(typicalNumber)
	if count > wholeJSON {
		d.Header().Set("Content-Type", "application/json")
		_ = d.round.WriteJSON(d, offset, count) // the client has gone
		return
	}
	data := d.round.JSON(offset, count)
	d.q.describe("application/json", len(data))
	_, _ = d.Write(data)
}

// writeFrame sends a frame. One that is in a single part holds the whole vector, and can be resumed.
func (d *download) writeFrame(variant string, parts ...[]byte) {
	const contentType = "application/octet-stream"
	r, length := d.round, 0
	if whole := len(parts) == 1; whole {
		d.Header().Set("Accept-Ranges", "bytes")
		d.Header().Set("Etag", `"`+r.Lineage+"-"+strconv.FormatUint(r.Number, 10)+"-"+strconv.FormatBool(r.Finished)+variant+`"`)
		if d.q.r.Method == http.MethodGet && d.q.r.Header.Get("Range") != "" {
			d.Header().Set("Content-Type", contentType)
			http.ServeContent(d, d.q.r, "", time.Time{}, bytes.NewReader(parts[0]))
			return
		}
	}
	for _, part := range parts {
		length += len(part)
	}
	d.q.describe(contentType, length)
	for _, part := range parts {
		if _, err := d.Write(part); err != nil {
			return // the client has gone, and can resume
		}
	}
}

// WriteHeader learns where a resumed download starts.
func (d *download) WriteHeader(status int) {
	if left, _ := strconv.Atoi(d.Header().Get("Content-Length")); status == http.StatusPartialContent {
		d.position = max(d.end-int(float64(left)/d.valueBytes), 0)
		d.reported = d.position
	}
	d.ResponseWriter.WriteHeader(status)
}

func (d *download) Write(data []byte) (written int, err error) {
	for pieces := 1; written < len(data); {
		piece := data[written:min(written+4*pieceValues*pieces, len(data))]
		d.position += int(float64(len(piece)) / d.valueBytes)
		for d.reported < min(d.position, d.end) {
			d.report()
		}
		began := time.Now()
		_ = d.q.control.SetWriteDeadline(began.Add(time.Duration(pieces) * stallLimit)) // it fails only where the write will
		// This comes after the new deadline, which would undo an interruption.
		if err := d.round.Dropped().Err(); err != nil {
			return written, err
		}
		n, err := d.ResponseWriter.Write(piece)
		if written += n; err != nil {
			return written, err
		}
		pieces = min(2*pieces, mostPieces)
		if time.Since(began) > atOnce {
			pieces = 1
		}
	}
	return written, nil
}

func (d *download) report() {
	get := transport.GetRequest{Round: &d.round.Number, Lineage: d.round.Lineage, Offset: d.reported, Count: min(pieceValues, d.end-d.reported), Observe: d.observe}
	if reply := d.q.ask(model.Message{Kind: transport.Get, Get: get}); reply.Params != nil {
		reply.Params.Release()
	}
	d.reported += get.Count
}
