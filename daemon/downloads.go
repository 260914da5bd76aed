package daemon

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/robustgd/robustgd/daemon/admin"
)

const (
	maxDownloads = 4 // one more drops the oldest
	downloadIdle = time.Minute
	largestPiece = 512 << 10
)

// downloads holds copies that are too large for one message, until they are fetched or abandoned.
type downloads struct {
	mu   sync.Mutex
	held []*download
}

type download struct {
	id     string
	data   []byte
	expiry *time.Timer
}

func (d *downloads) offer(data []byte) admin.Download {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.held) == maxDownloads {
		d.drop(d.held[0].id)
	}
	id := rand.Text()
	d.held = append(d.held, &download{id, data, time.AfterFunc(downloadIdle, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.drop(id)
	})})
	return admin.Download{ID: id, Size: int64(len(data))}
}

// piece returns the next bytes of a download, or none if it is gone.
func (d *downloads) piece(r admin.Download, maxPayload int64) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, h := range d.held {
		if size := int64(len(h.data)); h.id == r.ID && r.Offset >= 0 && r.Offset < size {
			end := min(r.Offset+min(maxPayload, largestPiece), size)
			if h.expiry.Reset(downloadIdle); end == size {
				d.drop(h.id)
			}
			return h.data[r.Offset:end]
		}
	}
	return []byte{}
}

func (d *downloads) drop(id string) {
	d.held = slices.DeleteFunc(d.held, func(h *download) bool {
		if h.id == id {
			h.expiry.Stop()
		}
		return h.id == id
	})
}
