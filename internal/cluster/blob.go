package cluster

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/robustgd/robustgd/internal/store"
)

const (
	largestPart = 256 << 10
	// partsInFlight bounds what a lease's renewal can queue behind.
	partsInFlight = 8
)

// blob is bytes that are stored in as many messages as they need.
type blob struct {
	Name string `cbor:"name"` // "" for none
	Size int64  `cbor:"size"`
}

// blobName makes a name that no other term can use.
func blobName(term uint64, label any) string { return fmt.Sprint(term, "-", label) }

func termOf(name string) uint64 {
	digits, _, _ := strings.Cut(name, "-")
	term, _ := strconv.ParseUint(digits, 10, 64)
	return term
}

func (m *model) partSubject(name string, n any) string {
	return m.subject(fmt.Sprintf("part.%s.%v", name, n))
}

// partSize leaves room for headers and for the rest of a head.
func (m *model) partSize() int64 {
	return min(m.stream.conn.MaxPayload()/2, cmp.Or(m.stream.limits.Payload/2, largestPart), largestPart)
}

// upload returns once JetStream has committed every part.
func (m *model) upload(name string, content io.WriterTo) (blob, error) {
	w := &partWriter{model: m, name: name, size: int(m.partSize())}
	w.sending.SetLimit(partsInFlight)
	size, err := content.WriteTo(w)
	if err == nil {
		err = w.flush()
	}
	if failed := w.sending.Wait(); failed != nil {
		err = failed
	}
	return blob{name, size}, err
}

// uploadNew uploads under a name that is new, and ends in suffix.
func (m *model) uploadNew(suffix string, content io.WriterTo) (blob, error) {
	if err := m.mayWrite(); err != nil {
		return blob{}, err
	}
	m.blobs++
	return m.upload(blobName(m.lease.term, m.blobs)+suffix, content)
}

func (m *model) uploadSnapshot(suffix string, snapshot *store.Snapshot) (blob, error) {
	unit, err := snapshot.Encode(1)
	if err != nil {
		return blob{}, err
	}
	return m.uploadNew(suffix, unit)
}

// partWriter fills each part but the last, however the writes are cut.
type partWriter struct {
	model   *model
	name    string
	size    int
	part    []byte // not sent yet
	parts   int
	sending errgroup.Group
}

func (w *partWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		n := min(len(p)-written, w.size-len(w.part))
		w.part, written = append(w.part, p[written:written+n]...), written+n
		if len(w.part) == w.size {
			err = w.flush()
		}
	}
	return written, err
}

// flush sends the part in hand, if any. A failure ends the term, which stops the parts after it.
func (w *partWriter) flush() error {
	m := w.model
	if err := m.mayWrite(); err != nil || len(w.part) == 0 {
		return err
	}
	subject, part := m.partSubject(w.name, w.parts), w.part
	w.part, w.parts = nil, w.parts+1
	w.sending.Go(func() error {
		_, err := m.stream.js.Publish(m.ctx, subject, part)
		return m.wrote(explain(err))
	})
	return nil
}

// download fetches each part as it is needed. One that has gone is an error that is [fs.ErrNotExist].
func (m *model) download(b blob) io.Reader {
	return io.LimitReader(&partReader{model: m, name: b.Name}, b.Size)
}

type partReader struct {
	model *model
	name  string
	parts int
	part  []byte
}

func (r *partReader) Read(p []byte) (n int, err error) {
	if len(r.part) == 0 {
		subject := r.model.partSubject(r.name, r.parts)
		if r.part, _, err = r.model.stream.get(r.model.ctx, subject); err != nil {
			return 0, err
		}
		if r.parts++; len(r.part) == 0 {
			return 0, fmt.Errorf("%s: %w", subject, fs.ErrNotExist)
		}
	}
	n = copy(p, r.part)
	r.part = r.part[n:]
	return n, nil
}

// purge removes a blob, unless the head still names it. If that fails, the next term sweeps it up.
func (m *model) purge(name string) {
	if stream, err := m.stream.open(m.ctx); err == nil && name != "" && !m.head.names(name) {
		_ = stream.Purge(m.ctx, jetstream.WithPurgeSubject(m.partSubject(name, "*")))
	}
}

// sweep removes what earlier terms left behind. A later term's blobs may be in use, unknown to this one.
func (m *model) sweep() {
	names, _ := m.stream.tokens(m.ctx, m.partSubject("*", "*"))
	for _, name := range names {
		if termOf(name) < m.lease.term && !m.head.names(name) {
			m.purge(name)
		}
	}
}
