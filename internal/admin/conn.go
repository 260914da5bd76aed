package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// requestTimeout leaves room for a long step, since the daemon answers between steps.
const requestTimeout = time.Minute

// takeoverTimeout leaves room for JetStream to elect a leader first.
const takeoverTimeout = 15 * time.Second

// watchEvery spaces the checks that the daemon is still there, while a request waits.
const watchEvery = 500 * time.Millisecond

var errNoDaemon = errors.New("the NATS server is up, but no daemon is connected to it")

// Conn is a connection to a daemon.
type Conn struct {
	nats     *nats.Conn
	settings config.NATS // if the way to an existing server is from a config
	models   []string    // if they are known without asking
	// denied ends when the server forbids something. It reports that apart from the request, which would only time out.
	denied context.Context
}

func connect(url string, options []nats.Option) (*Conn, error) {
	denied, deny := context.WithCancelCause(context.Background())
	nc, err := nats.Connect(url, append(options, nats.Name("robustgd command"), nats.Timeout(transport.ConnectTimeout),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) || errors.Is(err, nats.ErrAuthorization) {
				deny(fmt.Errorf("this credential's role or models do not allow that: %w", err))
			}
		}))...)
	if err != nil {
		deny(nil)
		if errors.Is(err, nats.ErrAuthorization) {
			return nil, fmt.Errorf("the NATS server refuses this user or password, which may have been revoked or rotated: %w", err)
		}
		return nil, fmt.Errorf("connecting to the daemon's NATS server: %w", ExplainSilence(err))
	}
	return &Conn{nats: nc, denied: denied}, nil
}

// Close ends the connection.
func (c *Conn) Close() { c.nats.Close() }

// errDaemonGone ends a request that no answer will come to.
var errDaemonGone = errors.New("the daemon went away before it answered, so what was asked may or may not have happened; see `robustgd status` once it is back")

func (c *Conn) request(ctx context.Context, subject string, body any) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	defer context.AfterFunc(c.denied, cancel)()
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	go c.watchDaemon(ctx, subject, c.nats.Stats().Reconnects, abandon)

	reply, err := c.exchange(ctx, subject, jsonx.Marshal(body))
	switch {
	case c.denied.Err() != nil:
		return nil, context.Cause(c.denied)
	case errors.Is(err, nats.ErrNoResponders):
		return nil, errNoDaemon
	case errors.Is(err, errDaemonGone):
		return nil, errDaemonGone
	case err != nil:
		return nil, fmt.Errorf("waiting for the daemon's answer: %w", err)
	}
	var answer transport.Answer
	if json.Unmarshal(reply, &answer) == nil && answer.Code != "" {
		return nil, refused{answer}
	}
	return reply, nil
}

// refused is the daemon's refusal, in its own words.
type refused struct{ transport.Answer }

func (r refused) Error() string { return r.Message }

// IsUnknownModel reports whether a request failed because no daemon has the model.
func IsUnknownModel(err error) bool {
	r, ok := errors.AsType[refused](err)
	return ok && r.Code == refusal.UnknownModel
}

// watchDaemon abandons a request once the connection has broken, or nobody listens on its subject any more.
func (c *Conn) watchDaemon(ctx context.Context, subject string, reconnects uint64, abandon func(error)) {
	for ticks := time.Tick(watchEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		// A daemon refuses this as malformed, and the server says at once if there is none.
		_, err := c.nats.Request(subject, []byte("?"), watchEvery)
		if errors.Is(err, nats.ErrNoResponders) || !c.nats.IsConnected() || c.nats.Stats().Reconnects != reconnects {
			abandon(errDaemonGone)
		}
	}
}

// call decodes the answer into result, and also returns it as it came.
func (c *Conn) call(ctx context.Context, subject string, body, result any) ([]byte, error) {
	data, err := c.request(ctx, subject, body)
	// Nobody heard the request, so it can be sent again.
	for deadline := time.Now().Add(takeoverTimeout); errors.Is(err, errNoDaemon) && subject != transport.ModelsSubject; {
		if err := c.awaitLeader(ctx, subject, deadline); err != nil {
			return nil, err
		}
		data, err = c.request(ctx, subject, body)
	}
	if err != nil {
		return nil, err
	}
	return data, json.Unmarshal(data, result, nullIsNaN)
}

// awaitLeader pauses if some daemon stands by for a subject's model, and otherwise says why nobody answers.
func (c *Conn) awaitLeader(ctx context.Context, subject string, deadline time.Time) error {
	var list Models
	model, _ := transport.Names(subject)
	switch _, err := c.call(ctx, transport.ModelsSubject, struct{}{}, &list); {
	case err != nil:
		return err
	case !slices.Contains(list.Models, model):
		return refused{transport.Answer{Code: refusal.UnknownModel, Message: fmt.Sprintf("there is no model %q; the daemon has %s", model, strings.Join(list.Models, ", "))}}
	case time.Now().After(deadline):
		return fmt.Errorf("no daemon leads %s; their logs say why", model)
	}
	time.Sleep(100 * time.Millisecond)
	return nil
}

// nullIsNaN keeps a figure that the daemon does not know from reading as zero.
var nullIsNaN = json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, v *float64) error {
	if dec.PeekKind() != 'n' {
		return errors.ErrUnsupported // the usual decoding
	}
	*v = math.NaN()
	return dec.SkipValue()
}))

// Models returns the names of the daemon's models, without those that this user is kept from.
func (c *Conn) Models(ctx context.Context) ([]string, error) {
	if c.models != nil {
		return c.models, nil
	}
	var list Models
	_, err := c.call(ctx, transport.ModelsSubject, struct{}{}, &list)
	return list.Models, err
}

// Status returns a model's status, decoded and as the daemon sent it.
func (c *Conn) Status(ctx context.Context, model string) (Status, []byte, error) {
	var status Status
	data, err := c.call(ctx, transport.Status.Subject(model), struct{}{}, &status)
	return status, data, err
}

// Control carries out an action on a model.
func (c *Conn) Control(ctx context.Context, model string, r ControlRequest) (ControlResult, error) {
	var result ControlResult
	r.Operator = LocalOperator()
	_, err := c.call(ctx, transport.Control.Subject(model), r, &result)
	return result, err
}

// Reset switches a model to another experiment.
func (c *Conn) Reset(ctx context.Context, model string, from experiment.Source) (experiment.Switch, error) {
	var done experiment.Switch
	_, err := c.call(ctx, transport.Control.Subject(model), ControlRequest{Operator: LocalOperator(), Action: Reset, From: from}, &done)
	return done, err
}

// Rounds returns a model's history of rounds.
func (c *Conn) Rounds(ctx context.Context, model string) (all []experiment.Row, err error) {
	for from := uint64(0); ; from = all[len(all)-1].Round + 1 {
		var page HistoryPage
		if _, err := c.call(ctx, transport.History.Subject(model), HistoryRequest{FromRound: &from}, &page); err != nil {
			return nil, err
		}
		if all = append(all, page.Rounds...); !page.More {
			return all, nil
		}
	}
}

// Enrol carries out [Add], [Rotate] or [Revoke], and returns the new credentials if there are any.
func (c *Conn) Enrol(ctx context.Context, r ClientsRequest) (transport.Credentials, error) {
	var creds transport.Credentials
	_, err := c.call(ctx, transport.ClientsSubject, r, &creds)
	return creds, err
}

// Clients returns every enrolled user.
func (c *Conn) Clients(ctx context.Context) ([]Enrolled, error) {
	all, r := []Enrolled{}, ClientsRequest{Action: List}
	for {
		var page ClientsPage
		if _, err := c.call(ctx, transport.ClientsSubject, r, &page); err != nil {
			return nil, err
		}
		if all = append(all, page.Clients...); !page.More {
			return all, nil
		}
		r.Name = all[len(all)-1].Name
	}
}
