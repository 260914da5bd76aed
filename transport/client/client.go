// Package client trains with a robustgd daemon, over NATS or HTTP: it fetches each round's parameters and sends back a gradient.
//
// The client deals with whatever passes by itself: a lost connection, a restart of the daemon, a slow link, a pause,
// a quarantine. It returns an error only for what its user must fix. A refusal by the daemon matches its code, as
// in errors.Is(err, refusal.WrongSize).
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// These errors are final: the client that returned one is of no more use.
var (
	ErrCredentials = errors.New("the server refuses these credentials")
	ErrPermission  = errors.New("these credentials do not allow that")
	ErrCertificate = errors.New("the server cannot be trusted")
	ErrClosed      = errors.New("the client is closed")
)

// Options are the settings that most programs leave alone. A nil *Options is the defaults.
type Options struct {
	// Name is the client's identity. The default is the credentials' user; an anonymous client must choose one.
	Name string
	// URL is where to connect: http:// and https:// mean HTTP, and all else NATS. Commas separate several servers.
	// The default is the credentials' URL or, if they have none, their HTTP.
	URL string
	// Logger hears of lost connections and of what a round is waiting for. The default is [slog.Default].
	Logger *slog.Logger
	// Observe hears of each sign that a condition holds, with its cause, or does not, with nil.
	// It is called often and from several goroutines, and must not block.
	Observe func(condition Condition, cause error)
}

// Condition is something that the client waits out.
type Condition uint8

// The conditions that [Options.Observe] hears of.
const (
	Unreachable Condition = iota // the broker or the daemon does not answer
	Paused
	Quarantined
	Uncounted // the daemon warns that round after round closes without this client
)

// Client is one member of a model's fleet. Only Close may be called while another method runs.
type Client struct {
	name      string
	evaluates bool
	session   *session
	link      link

	params  []float32
	base    base
	at      version // of params
	lineage string  // in which the daemon is known to have published at; empty before the first parameters

	answer gradient
	done   position // the last round that the client has fetched, or is known to have answered
	unsure bool     // only the daemon can say what to do next
}

// Connect joins a model's fleet. If the daemon is not there yet, it waits until it is or ctx ends.
func Connect(ctx context.Context, model string, creds transport.Credentials, options *Options) (*Client, error) {
	options = cmp.Or(options, &Options{})
	to := target{url: cmp.Or(options.URL, creds.URL, creds.HTTP), model: model, name: cmp.Or(options.Name, creds.User), creds: creds}
	switch {
	case to.url == "":
		return nil, errors.New("the credentials have no URL")
	case !transport.ValidName(model):
		return nil, fmt.Errorf("the model's name is %q, but must be %s", model, transport.NameRule)
	case !transport.ValidName(to.name):
		return nil, fmt.Errorf("the client's name, from Options.Name or else the credentials' user, is %q, but must be %s", to.name, transport.NameRule)
	}
	s := newSession(cmp.Or(options.Logger, slog.Default()).With("model", model, "client", to.name), options.Observe)
	l, err := openLink(s, to)
	if err != nil {
		return nil, err
	}
	c := &Client{name: to.name, evaluates: creds.Role == transport.RoleEvaluator, session: s, link: l}
	if _, err := c.Info(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// ConnectFile is [Connect] with the credentials in a file, as `robustgd client add` prints them.
func ConnectFile(ctx context.Context, model, path string, options *Options) (*Client, error) {
	creds, err := transport.ReadCredentials(path)
	if err != nil {
		return nil, err
	}
	return Connect(ctx, model, creds, options)
}

// Close lets a gradient that is on its way arrive, for up to 2 s, and disconnects.
func (c *Client) Close() {
	c.session.fail(ErrClosed)
	c.link.close()
}

// Params returns the parameters that came last: the final ones, once [Client.Rounds] has ended without an error.
func (c *Client) Params() []float32 { return c.params }

// LastRound returns the round of [Client.Params].
func (c *Client) LastRound() uint64 { return c.at.round }

// Info asks the daemon for the model's size, tensors and state.
func (c *Client) Info(ctx context.Context) (info transport.ModelInfo, err error) {
	err = c.session.persist(ctx, func() (err error) {
		info, err = c.link.info(ctx)
		return err
	})
	if err == nil && info.State == transport.StatePaused {
		c.session.observe(Paused, refusal.Paused)
	} else if err == nil {
		c.session.observe(Paused, nil)
	}
	return info, err
}
