package client

import (
	"context"
	"io"
	"net/http"
)

// resumer reads one round's frame, over as many connections as it takes.
type resumer struct {
	link    *httpLink
	ctx     context.Context //nolint:containedctx // Read takes none
	lineage string
	round   *uint64 // nil until it is known
	since   *uint64
	body    *httpBody // nil between connections
	read    int
}

func (r *resumer) Read(p []byte) (n int, err error) {
	try := func() error {
		if r.body == nil {
			if err := r.open(); err != nil {
				return err
			}
		}
		if n, err = r.body.Read(p); n > 0 || err == nil {
			r.read += n
			return nil
		}
		r.drop()
		return r.link.broken(r.ctx, err)
	}
	if r.round == nil {
		err = try()
	} else {
		err = r.link.persist(r.ctx, try)
	}
	return n, err
}

// open asks for what has not been read yet.
func (r *resumer) open() error {
	r.drop()
	reply, err := r.link.do(r.ctx, httpRequest{target: r.link.paramsTarget(r.lineage, "round", r.round) + sinceQuery(r.since), from: r.read})
	switch {
	case err != nil:
		return err
	case reply.frame == nil:
		return r.link.readRefusal(reply.json)
	case reply.frame.StatusCode != http.StatusPartialContent: // a proxy may ignore the range
		if _, err := io.CopyN(io.Discard, reply.frame, int64(r.read)); err != nil {
			reply.frame.close()
			return r.link.broken(r.ctx, err)
		}
	}
	r.body = reply.frame
	return nil
}

func (r *resumer) drop() {
	if r.body != nil {
		r.body.close()
	}
	r.body = nil
}
