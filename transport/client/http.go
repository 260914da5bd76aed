package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/robustgd/robustgd/transport"
)

// Parameters that may have lain unread for longer than this may no longer be the newest.
const surelyNewest = 100 * time.Millisecond

// httpLink is the link over HTTP. A round is one request, whose response is the next round.
type httpLink struct {
	*httpPool
	query     string // starts every request's
	source    string // where values are fetched
	pieceSize pieceSize

	next      *httpConn // awaits the next round's parameters
	watch     *httpConn // awaits only the news that watched is over
	watched   position
	announced *httpBody

	// These are for close.
	unconfirmed atomic.Pointer[uint64] // the round of a gradient that has had no answer yet
	newPool     func(*session) *httpPool
	end         context.CancelFunc
}

func openHTTP(s *session, to target) (link, error) {
	var servers []*httpServer
	for address := range strings.SplitSeq(strings.Trim(to.url, ", "), ",") {
		server, err := newHTTPServer(address, to)
		if err != nil {
			return nil, err
		}
		servers = append(servers, server)
	}
	life, end := context.WithCancel(context.Background())
	l := &httpLink{query: "?client=" + to.name, source: "params", pieceSize: newPieceSize(), end: end}
	if to.source() == transport.Model {
		l.source = "model"
	}
	l.newPool = func(s *session) *httpPool { return &httpPool{session: s, life: life, servers: slices.Clone(servers)} }
	l.httpPool = l.newPool(s)
	return l, nil
}

// close first sees that the last gradient has arrived, since a reverse proxy drops the request of a client that hangs up.
// It asks with a session and a pool of its own, as another call may still be running.
func (l *httpLink) close() {
	defer l.end()
	round := l.unconfirmed.Swap(nil)
	if round == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	asker := httpLink{httpPool: l.newPool(newSession(slog.New(slog.DiscardHandler), nil)), query: l.query}
	_ = asker.persist(ctx, func() error { // a gradient that is lost here is as good as late
		info, err := asker.info(ctx)
		if err == nil && !info.Answered && info.Round == *round {
			return errLost
		}
		return err
	})
}

func (l *httpLink) info(ctx context.Context) (transport.ModelInfo, error) {
	reply, err := l.do(ctx, httpRequest{target: "info" + l.query})
	if err != nil {
		return transport.ModelInfo{}, err
	}
	reply.discardFrame()
	return l.readInfo(reply.json)
}

func (l *httpLink) sendInvalid(ctx context.Context, message []byte) {
	if reply, err := l.do(ctx, httpRequest{target: "grad" + l.query, body: [][]byte{message}}); err == nil {
		reply.discardFrame()
	}
}

func (l *httpLink) report(ctx context.Context, figures []byte) ([]byte, error) {
	reply, err := l.do(ctx, httpRequest{target: "report" + l.query, body: [][]byte{figures}})
	if err != nil {
		return nil, err
	}
	reply.discardFrame()
	return reply.json, nil
}

// paramsTarget asks for parameters of a lineage. key is "round" or "after", and is left out with a nil round.
func (l *httpLink) paramsTarget(lineage, key string, round *uint64) string {
	target := l.source + l.query + "&lineage=" + url.QueryEscape(lineage)
	if round != nil {
		target += "&" + key + "=" + strconv.FormatUint(*round, 10)
	}
	return target
}

// sinceQuery asks for the difference from a round, unless that is nil.
func sinceQuery(round *uint64) string {
	if round == nil {
		return ""
	}
	return "&since=" + strconv.FormatUint(*round, 10)
}

func (l *httpLink) await(ctx context.Context, w wait) (heard news, err error) {
	if w.newsOnly {
		return l.awaitNews(ctx, w)
	}
	if l.next == nil {
		if l.next, err = l.start(ctx, httpRequest{target: l.paramsTarget(w.after.lineage, "after", &w.after.round) + sinceQuery(w.since)}); err != nil {
			return doubt, err
		}
	}
	if time.Since(l.next.usedAt) > surelyNewest && l.next.arrived(ctx, glance) {
		if info, err := l.info(ctx); err != nil || info.Round > w.after.round+1 {
			l.dropNext()
			return doubt, err
		}
	}
	reply, err := l.collect(ctx, &l.next, w.patience)
	if l.next != nil {
		return silence, err
	}
	l.unconfirmed.Store(nil)
	switch {
	case err != nil:
		return doubt, l.pieceSize.failed(err)
	case reply.frame != nil:
		l.announced = reply.frame
		return laterRound, nil
	case reply.json == nil:
		return prompt, nil
	}
	_, err = l.readAnswer(reply.json)
	return silence, err
}

// awaitNews waits for one value of another round. If ctx ends first it leaves the request open, which saves the connection.
func (l *httpLink) awaitNews(ctx context.Context, w wait) (heard news, err error) {
	if l.watch != nil && l.watched != w.after {
		reply, _ := l.collect(ctx, &l.watch, glance)
		reply.discardFrame()
		if l.watch != nil {
			l.watch.close()
			l.watch = nil
		}
	}
	if l.watch == nil {
		l.watched = w.after
		if l.watch, err = l.start(ctx, httpRequest{target: l.paramsTarget(w.after.lineage, "after", &w.after.round) + "&count=1"}); err != nil {
			return doubt, err
		}
	}
	reply, err := l.collect(ctx, &l.watch, w.patience)
	switch {
	case reply.frame != nil:
		reply.discardFrame()
		return laterRound, nil
	case reply.json != nil:
		return doubt, l.readRefusal(reply.json)
	}
	return silence, err
}

// collect waits for the reply to a request that is under way, and sets *conn to nil once that has come or failed.
func (l *httpLink) collect(ctx context.Context, conn **httpConn, patience time.Duration) (httpReply, error) {
	c := *conn
	if !c.arrived(ctx, patience) {
		if time.Since(c.usedAt) < stallTimeout {
			return httpReply{}, l.stopped(ctx)
		}
		c.close()
	}
	*conn = nil
	return l.finish(ctx, c)
}

func (l *httpLink) dropNext() {
	if l.next != nil {
		l.next.close()
	}
	l.next = nil
	l.unconfirmed.Store(nil)
}

func (l *httpLink) fetch(ctx context.Context, d download) (version, error) {
	r := &resumer{link: l, ctx: ctx, lineage: d.lineage, round: d.round, since: d.base.since(), body: l.announced}
	l.announced = nil
	defer r.drop()
	if !d.announced {
		l.dropNext()
		if err := r.open(); err != nil {
			return version{}, err
		}
	}
	var source io.Reader = r
	length := int(r.body.ContentLength)
	if length < 0 { // a proxy has taken the length away
		data, err := io.ReadAll(io.LimitReader(r.body, transport.FrameOverhead+4*transport.MaxValues))
		if err != nil {
			return version{}, l.broken(ctx, err)
		}
		source, length = bytes.NewReader(data), len(data)
	}
	var whole bool
	var difference recorder // it is small, and a gateway passes its payloads on
	f, err := transport.ReadFrame(io.TeeReader(source, &difference), length, func(header transport.Frame, count int) []float32 {
		r.round, whole = &header.Round, count == header.Total
		if difference.off = header.Count == 0; !difference.off {
			return nil
		}
		return d.room(count)
	})
	if err == nil && whole && f.Count > 0 {
		if f, err = l.readFrame(difference.data, d.base); err == nil {
			copy(d.room(f.Total), f.Values)
		}
	}
	if err == nil && !whole {
		err = errors.New("what answered is no robustgd daemon: it sent only a part of the parameters")
	}
	return versionOf(f), err
}

// recorder keeps what is written to it, until it is turned off.
type recorder struct {
	data []byte
	off  bool
}

func (r *recorder) Write(p []byte) (int, error) {
	if !r.off {
		r.data = append(r.data, p...)
	}
	return len(p), nil
}

func (l *httpLink) send(ctx context.Context, g *gradient) error {
	l.dropNext()
	for {
		end := g.held + g.cut(l.pieceSize.take(g.size()-g.held))
		request := httpRequest{target: "grad" + l.query, body: g.frame(g.held, end, true).Parts()}
		if end == g.size() && l.trusted.Load() {
			request.target += "&next"
			if g.encoder.Codec != nil {
				request.target += sinceQuery(&g.whole.Round)
			}
			var err error
			if l.next, err = l.start(ctx, request); err == nil {
				l.unconfirmed.Store(new(g.whole.Round))
			}
			return cmp.Or(err, l.stopped(ctx))
		}
		began := time.Now()
		reply, err := l.do(ctx, request)
		if err == nil {
			reply.discardFrame()
			err = g.heed(l.session, reply.json)
		}
		if err != nil {
			return l.pieceSize.failed(err)
		}
		if l.pieceSize.took(time.Since(began)); end == g.size() {
			return nil
		}
	}
}
