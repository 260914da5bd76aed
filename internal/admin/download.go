package admin

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// Export is [Conn.ExportChosen] for the newest model.
func (c *Conn) Export(ctx context.Context, model string) (*store.Snapshot, error) {
	return c.ExportChosen(ctx, model, experiment.Choice{})
}

// ExportChosen returns a snapshot that has a model's round, layout and [store.ModelVector].
func (c *Conn) ExportChosen(ctx context.Context, model string, which experiment.Choice) (*store.Snapshot, error) {
	d := &download{ctx: ctx, conn: c}
	if err := d.begin(transport.Export.Subject(model), which); err != nil {
		return nil, err
	}
	return store.ReadSnapshot(d, d.Size)
}

// Backup returns a reader of what [store.Backup] writes.
func (c *Conn) Backup(ctx context.Context) (io.Reader, error) {
	d := &download{ctx: ctx, conn: c}
	return d, d.begin(transport.BackupSubject, struct{}{})
}

// download reads a [Download] piece by piece.
type download struct {
	Download
	ctx   context.Context
	conn  *Conn
	piece []byte
}

// begin asks for a download, and waits its turn while the daemon is busy with others.
func (d *download) begin(subject string, request any) error {
	for {
		_, err := d.conn.call(d.ctx, subject, request, &d.Download)
		if r, ok := errors.AsType[refused](err); !ok || r.Code != refusal.Busy {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (d *download) Read(p []byte) (n int, err error) {
	if len(d.piece) == 0 {
		answer, err := d.conn.request(d.ctx, transport.DownloadSubject, d.Download)
		if err != nil {
			return 0, err
		}
		if d.piece = bytes.TrimPrefix(answer, []byte{PieceMark}); len(d.piece) == 0 {
			return 0, io.EOF
		}
		d.Offset += int64(len(d.piece))
	}
	n = copy(p, d.piece)
	d.piece = d.piece[n:]
	return n, nil
}
