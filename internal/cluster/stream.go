package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

const (
	// StreamName is the one stream of all models.
	StreamName = "ROBUSTGD"
	// Replicas is how many servers hold it, where there are so many.
	Replicas = 3

	prefix = "robustgd-state."

	// Codes of the JetStream API that nats.go has no name for.
	noPeers      jetstream.ErrorCode = 10005
	unavailable  jetstream.ErrorCode = 10008
	notClustered jetstream.ErrorCode = 10074
	offline      jetstream.ErrorCode = 10118
	accountFull  jetstream.ErrorCode = 10002
	storageFull  jetstream.ErrorCode = 10047
	sizeRequired jetstream.ErrorCode = 10113
	sizeTooLarge jetstream.ErrorCode = 10122

	// smallestStream is the least that is worth asking an account for.
	smallestStream = 16 << 20
)

var (
	// ErrTaken says that a compare-and-set met another daemon's write.
	ErrTaken = errors.New("another daemon has taken the model over")
	// ErrFewServers says that a cluster cannot hold [Replicas] copies, as is also so while it starts.
	ErrFewServers = errors.New("fewer than three servers of the cluster have JetStream and room")
)

// Permissions returns what a daemon's user needs beyond [transport.DaemonPermissions].
func Permissions() transport.Permissions {
	p := transport.Permissions{Publish: []string{prefix + ">", peersSubject}, Subscribe: []string{peersSubject}}
	for _, request := range []string{"CREATE", "UPDATE", "INFO", "MSG.GET", "PURGE"} {
		p.Publish = append(p.Publish, "$JS.API.STREAM."+request+"."+StreamName)
	}
	return p
}

// Stream is a [store.Store] whose models can only be read. A [Lease] has one that can be written.
type Stream struct {
	conn   *nats.Conn
	limits Limits
	js     jetstream.JetStream
	opened atomic.Pointer[jetstream.Stream]
}

// Limits fit a [Stream] to the servers around it.
type Limits struct {
	Payload int64 // of a message, if a server on the way has a lower one than the connection's
	Bytes   int64 // what a new stream reserves, if its account demands a size
}

// New asks nothing of the server yet.
func New(conn *nats.Conn, limits Limits) *Stream {
	// A request that takes longer than a lease lasts is of no use. The options are valid.
	js, _ := jetstream.New(conn, jetstream.WithDefaultTimeout(leaseTime))
	return &Stream{conn: conn, limits: limits, js: js}
}

// Prepare creates the stream unless it exists, and returns how many copies a cluster keeps, or 0 on a lone server.
// With makeDo, a cluster that is too small gets a single copy, which a later call raises if it can.
func (s *Stream) Prepare(ctx context.Context, makeDo bool) (copies int, err error) {
	stream, err := s.js.Stream(ctx, StreamName)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config := jetstream.StreamConfig{
			Name: StreamName, Description: "The state of robustgd's models", Subjects: []string{prefix + ">"},
			MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, Replicas: Replicas,
		}
		stream, err = s.create(ctx, config)
		if hasCode(err, noPeers) && !makeDo {
			return 0, ErrFewServers
		} else if hasCode(err, noPeers, notClustered) {
			config.Replicas = 1
			stream, err = s.create(ctx, config)
		}
	}
	if err != nil {
		return 0, explain(err)
	}

	config := stream.CachedInfo().Config
	if config.MaxMsgsPerSubject != 1 || config.MaxAge != 0 || config.Discard != jetstream.DiscardNew ||
		config.Retention != jetstream.LimitsPolicy || config.Storage != jetstream.FileStorage || config.PersistMode != jetstream.DefaultPersistMode {
		return 0, fmt.Errorf("the stream %s could lose state: it must be on files, not persist asynchronously, "+
			"keep one message a subject for ever, and discard new messages when full", StreamName)
	}
	if config.NoAck || config.Sealed {
		return 0, fmt.Errorf("the stream %s must take writes and acknowledge them, so it can be neither sealed nor no_ack", StreamName)
	}
	s.opened.Store(&stream)
	if copies = config.Replicas; s.conn.ConnectedClusterName() == "" && copies == 1 {
		return 0, nil
	}
	if config.Replicas = Replicas; copies < Replicas {
		if _, err := s.js.UpdateStream(ctx, config); err == nil {
			copies = Replicas
		}
	}
	return copies, nil
}

// create gives the stream a size only if the account demands one, and halves that until the account has room.
func (s *Stream) create(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := s.js.CreateStream(ctx, config)
	for config.MaxBytes = s.limits.Bytes; config.MaxBytes >= smallestStream; config.MaxBytes /= 2 {
		if !hasCode(err, sizeRequired, sizeTooLarge, accountFull, storageFull) {
			break
		}
		stream, err = s.js.CreateStream(ctx, config)
	}
	return stream, err
}

func (s *Stream) open(ctx context.Context) (jetstream.Stream, error) {
	if stream := s.opened.Load(); stream != nil {
		return *stream, nil
	}
	stream, err := s.js.Stream(ctx, StreamName)
	if err == nil {
		s.opened.Store(&stream)
	}
	return stream, explain(err)
}

// get returns a subject's message and its revision, which is 0 if there is none. It always asks the stream's leader.
// On a stream with allow_direct, nats.go would ask any replica, and one may be behind.
func (s *Stream) get(ctx context.Context, subject string) (data []byte, revision uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTime)
	defer cancel()
	reply, err := s.conn.RequestWithContext(ctx, "$JS.API.STREAM.MSG.GET."+StreamName, jsonx.Marshal(map[string]string{"last_by_subj": subject}))
	if err != nil {
		return nil, 0, explain(err)
	}
	var answer struct {
		Error   *jetstream.APIError `json:"error"`
		Message *struct {
			Data     []byte `json:"data"`
			Sequence uint64 `json:"seq"`
		} `json:"message"`
	}
	switch err := json.Unmarshal(reply.Data, &answer); {
	case err != nil, answer.Error == nil && answer.Message == nil:
		return nil, 0, explain(jetstream.ErrInvalidJetStreamResponse)
	case answer.Error == nil:
		return answer.Message.Data, answer.Message.Sequence, nil
	case answer.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
		return nil, 0, nil
	}
	return nil, 0, explain(answer.Error)
}

// swap replaces the message of a revision, and returns the new revision.
func (s *Stream) swap(ctx context.Context, subject string, revision uint64, data []byte) (uint64, error) {
	ack, err := s.js.Publish(ctx, subject, data, jetstream.WithExpectLastSequencePerSubject(revision))
	if err != nil {
		return 0, explain(err)
	}
	return ack.Sequence, nil
}

// tokens lists, in order, what stands at the first wildcard of a filter in the stream's subjects.
func (s *Stream) tokens(ctx context.Context, filter string) ([]string, error) {
	stream, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return nil, explain(err)
	}
	found := map[string]bool{}
	for subject := range info.State.Subjects {
		token, _, _ := strings.Cut(subject[strings.Index(filter, "*"):], ".")
		found[token] = true
	}
	return slices.Sorted(maps.Keys(found)), nil
}

// Models implements [store.Store].
func (s *Stream) Models() ([]string, error) {
	names, err := s.tokens(context.Background(), prefix+"*.head")
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	return names, err
}

// Model implements [store.Store].
func (s *Stream) Model(name string) store.Model {
	return &model{stream: s, name: name, ctx: context.Background()}
}

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	answer, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, answer.ErrorCode)
}

// explain tells a lost race, and trouble that passes by itself, from a refusal.
func explain(err error) error {
	_, answered := errors.AsType[*jetstream.APIError](err)
	switch {
	case err == nil:
		return nil
	case hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, jetstream.JSErrCodeStreamWrongLastSequenceConstant):
		return ErrTaken
	case errors.Is(err, nats.ErrNoResponders), hasCode(err, jetstream.JSErrCodeJetStreamNotEnabled, jetstream.JSErrCodeJetStreamNotEnabledForAccount):
		return fmt.Errorf("%w: JetStream is starting, or is not enabled for this account", store.ErrUnreachable)
	case !answered, hasCode(err, unavailable, offline):
		return fmt.Errorf("%w: %w", store.ErrUnreachable, err)
	}
	return fmt.Errorf("JetStream refused: %w", err)
}
