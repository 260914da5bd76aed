package natsbus

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/refusal"
)

const (
	// MaxDownloads is how many exports and backups run at once. Each holds a model's state in memory.
	MaxDownloads = 2

	givesWayAfter = 10 * time.Second // an idle download makes room for one that is waiting
	expiresAfter  = time.Minute
	largestPiece  = 512 << 10
)

// ErrNoDownload answers a request for a piece of a download that has ended, or never began here.
var ErrNoDownload = errors.New("the daemon no longer holds this download; try again")

// Content is what a download carries.
type Content struct {
	Write func(io.Writer) error
	Size  int64 // if it is known beforehand
}

// Bytes returns data as a [Content].
func Bytes(data []byte) Content {
	return Content{Size: int64(len(data)), Write: func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}}
}

// Downloads passes on what is too large for one message, as fast as it is fetched.
type Downloads struct {
	mu   sync.Mutex
	held map[string]*download
}

type download struct {
	content *io.PipeReader
	offset  int64
	usedAt  time.Time
	expiry  *time.Timer
}

// Offer makes a download of what prepare returns. While there is no room it refuses as busy, and the command asks again.
func (d *Downloads) Offer(prepare func() (Content, error)) (admin.Download, error) {
	id := rand.Text()
	r, w := io.Pipe()
	if !d.admit(id, r) {
		return admin.Download{}, refusal.New(refusal.Busy, "%d exports or backups are under way; try again", MaxDownloads)
	}
	content, err := prepare()
	if err != nil {
		d.drop(id)
		return admin.Download{}, err
	}
	go func() { w.CloseWithError(content.Write(w)) }()
	return admin.Download{ID: id, Size: content.Size}, nil
}

func (d *Downloads) admit(id string, content *io.PipeReader) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for other, h := range d.held {
		if len(d.held) == MaxDownloads && time.Since(h.usedAt) > givesWayAfter {
			d.forget(other)
		}
	}
	if len(d.held) == MaxDownloads {
		return false
	}
	if d.held == nil {
		d.held = map[string]*download{}
	}
	d.held[id] = &download{content: content, usedAt: time.Now(), expiry: time.AfterFunc(expiresAfter, func() { d.drop(id) })}
	return true
}

// use returns a download, or nil, and keeps it alive.
func (d *Downloads) use(id string) *download {
	d.mu.Lock()
	defer d.mu.Unlock()
	h := d.held[id]
	if h != nil {
		h.usedAt = time.Now()
		h.expiry.Reset(expiresAfter)
	}
	return h
}

// Piece answers a request for the next bytes. One goroutine calls it.
func (d *Downloads) Piece(r admin.Download, maxPayload int64) ([]byte, error) {
	h := d.use(r.ID)
	if h == nil {
		return nil, ErrNoDownload
	}
	if r.Offset != h.offset {
		return nil, errors.New("a piece of the download was lost; try again")
	}
	piece := bytes.NewBuffer([]byte{admin.PieceMark})
	n, err := piece.ReadFrom(io.LimitReader(h.content, min(maxPayload, largestPiece)-1))
	h.offset += n
	if n == 0 || err != nil || h.offset == r.Size {
		d.drop(r.ID)
	}
	return piece.Bytes(), err
}

func (d *Downloads) drop(id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.forget(id)
}

// DropAll ends every download.
func (d *Downloads) DropAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for id := range d.held {
		d.forget(id)
	}
}

func (d *Downloads) forget(id string) {
	if h := d.held[id]; h != nil {
		h.expiry.Stop()
		h.content.Close()
		delete(d.held, id)
	}
}
