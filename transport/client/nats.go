package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/transport"
)

const (
	// A gradient of up to wholeValues goes in one frame.
	wholeValues = 1 << 14
	// uploadValues cuts a larger one so that most frames lie within one of the broker's 64 KiB reads. For each frame
	// that spans two, the broker makes a copy.
	uploadValues = 4000
	// framesPerAck spares the daemon most acknowledgements.
	framesPerAck = 16
	// slowestPoll is how often a client that cannot take broadcasts asks for the round, at the rarest.
	slowestPoll = time.Second
)

// natsLink is the link over NATS.
type natsLink struct {
	*inbox
	gradSubject, getSubject, infoSubject      string
	paramsSubject, diffSubject, reportSubject string

	daemonFrame int             // values in the daemon's broadcasts, which are sure to pass its own broker
	announced   transport.Frame // the first of the round that await found
	polls       int             // since the last fetch
	buffer      []byte
}

func openNATS(s *session, to target) (link, error) {
	conn, err := dialNATS(s, to)
	if err != nil {
		return nil, err
	}
	in, err := newInbox(s, conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &natsLink{
		inbox:         in,
		paramsSubject: transport.Params.Subject(to.model),
		diffSubject:   transport.ParamsDiff.Subject(to.model),
		gradSubject:   transport.Grad.ClientSubject(to.model, to.name),
		getSubject:    to.source().ClientSubject(to.model, to.name),
		reportSubject: transport.Report.ClientSubject(to.model, to.name),
		infoSubject:   transport.Info.ClientSubject(to.model, to.name),
	}, nil
}

func (l *natsLink) close() {
	if l.conn.IsConnected() {
		_ = l.conn.FlushTimeout(closeTimeout) // a gradient that is lost here is as good as late
	}
	l.conn.Close()
}

func (l *natsLink) info(ctx context.Context) (transport.ModelInfo, error) {
	data, err := l.request(ctx, l.infoSubject, nil)
	if err != nil {
		return transport.ModelInfo{}, err
	}
	known := l.lineage
	info, err := l.readInfo(data)
	if l.lineage != known {
		l.broadcasts.stop() // what it holds belongs to the old one
	}
	if err == nil {
		l.daemonFrame = cmp.Or(info.FrameValues, min(info.Size, transport.MaxFrameValues))
	}
	return info, err
}

func (l *natsLink) sendInvalid(ctx context.Context, message []byte) {
	_, _ = l.request(ctx, l.gradSubject, message)
}

func (l *natsLink) report(ctx context.Context, figures []byte) ([]byte, error) {
	return l.request(ctx, l.reportSubject, figures)
}

// frameLimit returns the most values that a frame may have on its way between this client and the daemon.
// Their brokers' payload limits differ if one is a leaf node, and a larger message would break the link between the two.
func (l *natsLink) frameLimit() int {
	return max(min(transport.FrameValues(l.conn.MaxPayload()), l.daemonFrame), 1)
}

// listen subscribes to the broadcasts, unless they are too large for this client's broker.
func (l *natsLink) listen() error {
	if l.frameLimit() < l.daemonFrame {
		l.broadcasts.stop()
		return nil
	}
	subject := l.paramsSubject
	if l.model.Compression != "" {
		subject = l.diffSubject
	}
	return l.broadcasts.renew(subject, l.connection(), transport.FrameOverhead+4*l.daemonFrame)
}

func (l *natsLink) await(ctx context.Context, w wait) (news, error) {
	b := &l.broadcasts
	l.timer.Reset(w.patience)
	for {
		l.fileAll()
		if err := l.objection; err != nil {
			l.objection = nil
			return doubt, err
		}
		switch {
		case b.subscription == nil:
			if err := l.listen(); err != nil || b.subscription != nil {
				return doubt, err
			}
			l.polls++
			return doubt, l.sleep(ctx, backoff(l.polls, slowestPoll))
		case b.left <= 0, b.connection != l.connection():
			return prompt, l.listen()
		case b.newest != nil:
			first, why := transport.ParseFrame(b.newest)
			if b.newest = nil; why != nil || first.Offset != 0 || first.Round <= w.after.round {
				return prompt, nil //nolint:nilerr // a damaged broadcast is a reason to ask
			}
			l.announced = first
			return laterRound, nil
		}
		msg, expired, err := l.receive(ctx)
		if err != nil || expired {
			return silence, err
		}
		if msg != nil {
			l.file(msg)
		}
	}
}

func (l *natsLink) fetch(ctx context.Context, d download) (version, error) {
	first := l.announced
	l.announced, l.polls = transport.Frame{}, 0
	if d.announced && d.base.accepts(first) {
		if err := d.base.resolve(first); err != nil {
			return version{}, err
		}
	} else {
		l.broadcasts.stop() // what it holds is older, and what it brings would be in the way
		data, err := l.request(ctx, l.getSubject, jsonx.Marshal(transport.GetRequest{Round: d.round, Lineage: d.lineage, Count: l.frameLimit(), Since: d.base.since()}))
		if err == nil {
			first, err = l.readFrame(data, d.base)
		}
		if err != nil {
			return version{}, err
		}
	}
	params, v, step := d.room(first.Total), versionOf(first), len(first.Values)
	copy(params, first.Values)

	var missing []int // offsets; 0 once the frame has come
	for offset := step; offset < first.Total; offset += step {
		missing = append(missing, offset)
	}
	if missing == nil {
		return v, nil
	}
	get := transport.GetRequest{Round: &first.Round, Lineage: d.lineage, Count: step}
	if first.Count > 0 {
		get.Count, get.Since = l.frameLimit(), d.base.since()
	}
	ask := func(i int, id uint64) error {
		get.Offset = missing[i]
		return l.publish(l.getSubject, id, jsonx.Marshal(get))
	}
	take := func(i int, data []byte) error {
		f, err := l.readFrame(data, d.base)
		if err != nil {
			return err
		}
		if f.Round != first.Round || f.Total != first.Total || f.Offset != missing[i] || len(f.Values) != min(step, f.Total-f.Offset) {
			return errChanged
		}
		if params != nil {
			copy(params[f.Offset:], f.Values)
		}
		v.sum, missing[i] = v.sum+uint64(f.Checksum), 0
		return nil
	}
	err := l.persist(ctx, func() error {
		missing = slices.DeleteFunc(missing, func(offset int) bool { return offset == 0 })
		return l.exchange(ctx, len(missing), get.Count, ask, take)
	})
	return v, err
}

func (l *natsLink) send(ctx context.Context, g *gradient) error {
	l.fileAll()
	l.objection = nil // it is about an earlier gradient
	step := min(l.frameLimit(), wholeValues)
	switch {
	case g.size() > step && g.encoder.Codec == nil:
		step = min(step, uploadValues)
	case g.size() <= step && l.trusted.Load():
		// No reply means that the gradient was accepted. A loss shows as a round that stays open.
		data, err := l.encode(g.frame(0, g.size(), false))
		if err != nil {
			return err
		}
		return l.tell(l.gradSubject, data)
	}

	// After a break the daemon may hold more than it has acknowledged. Only the answer to a lone frame says how much,
	// since frames behind a refused one may be taken.
	if g.held > 0 {
		if err := l.upload(ctx, g, min(g.held+step, g.size()), step); err != nil || g.held == 0 {
			return err
		}
	}
	return l.upload(ctx, g, g.size(), step)
}

// upload sends a gradient from what the daemon holds up to an index, in frames of step values.
func (l *natsLink) upload(ctx context.Context, g *gradient, limit, step int) error {
	start, stride := g.held, step*framesPerAck
	ask := func(i int, id uint64) error {
		end := min(start+(i+1)*stride, limit)
		for from := start + i*stride; from < end; from += step {
			to := min(from+step, end)
			data, err := l.encode(g.frame(from, to, to == end))
			if err == nil {
				err = l.publish(l.gradSubject, id, data)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return l.exchange(ctx, (limit-start+stride-1)/stride, stride, ask, func(_ int, data []byte) error {
		err := g.heed(l.session, data)
		if err != nil {
			l.window = 1 // the frames behind a refused one are wasted
		}
		return err
	})
}

// encode returns a frame's bytes, which are valid until the next call. Since a gradient's last frame may close
// the round, the client listens for the next one from then on.
func (l *natsLink) encode(f transport.Frame) (data []byte, err error) {
	if b := &l.broadcasts; f.Offset+len(f.Values) == f.Total && (b.left < minBroadcasts || b.connection != l.connection()) {
		err = l.listen()
	}
	l.buffer = f.Append(l.buffer[:0])
	return l.buffer, err
}
