package daemon

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
)

const (
	maxDownloads = 4 // one more drops the oldest
	downloadIdle = time.Minute
	largestPiece = 512 << 10
)

var errNoDownload = errors.New("the daemon no longer holds this download; try again")

// downloads passes on what is too large for one message, as fast as it is fetched.
type downloads struct {
	mu   sync.Mutex
	held []*download
}

type download struct {
	id      string
	content *io.PipeReader
	offset  int64
	expiry  *time.Timer
}

// offer runs write until all has been fetched, or the download is abandoned.
func (d *downloads) offer(write func(io.Writer) error) admin.Download {
	r, w := io.Pipe()
	go func() { w.CloseWithError(write(w)) }()
	h := &download{id: rand.Text(), content: r}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.held) == maxDownloads {
		d.held[0].close()
		d.held = slices.Delete(d.held, 0, 1)
	}
	h.expiry = time.AfterFunc(downloadIdle, func() { d.drop(h) })
	d.held = append(d.held, h)
	return admin.Download{ID: h.id}
}

func (d *downloads) find(id string) *download {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := slices.IndexFunc(d.held, func(h *download) bool { return h.id == id }); i >= 0 {
		return d.held[i]
	}
	return nil
}

// piece answers a request for the next bytes. One subscription calls it.
func (d *downloads) piece(r admin.Download, maxPayload int64) ([]byte, error) {
	h := d.find(r.ID)
	if h == nil || r.Offset != h.offset {
		return nil, errNoDownload
	}
	h.expiry.Reset(downloadIdle)
	piece := bytes.NewBuffer([]byte{admin.PieceMark})
	n, err := piece.ReadFrom(io.LimitReader(h.content, min(maxPayload, largestPiece)-1))
	if h.offset += n; n == 0 || err != nil || h.offset == r.Size {
		d.drop(h)
	}
	return piece.Bytes(), err
}

func (d *downloads) drop(h *download) {
	d.mu.Lock()
	defer d.mu.Unlock()
	h.close()
	d.held = slices.DeleteFunc(d.held, func(other *download) bool { return other == h })
}

func (d *downloads) dropAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, h := range d.held {
		h.close()
	}
	d.held = nil
}

func (h *download) close() {
	h.expiry.Stop()
	h.content.Close()
}
