// Package client trains with a robustgd daemon: it fetches each round's parameters and sends back a gradient.
//
// The client deals with whatever time will mend: a lost connection, a restart of the daemon, a slow link, a pause,
// a quarantine. It returns an error only for what its user must mend. A refusal by the daemon matches its code, as
// in errors.Is(err, refusal.WrongSize).
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// These errors are final: the client that returned one is of no more use.
var (
	ErrCredentials = errors.New("the broker refuses these credentials")
	ErrPermission  = errors.New("these credentials do not allow that")
	ErrCertificate = errors.New("the broker cannot be trusted")
	ErrClosed      = errors.New("the client is closed")
)

// Options are the settings that most programs leave alone. A nil *Options is the defaults.
type Options struct {
	// Name is the client's identity. The default is the credentials' user; an anonymous client must choose one.
	Name string
	// Logger hears of lost connections and of what a round is waiting for. The default is [slog.Default].
	Logger *slog.Logger
	// Observe hears of each sign that a condition holds, with its cause, or does not, with nil.
	// It is called often and from several goroutines, and must not block.
	Observe func(condition Condition, cause error)
}

// Client is one member of a model's fleet. Only Close may be called while another method runs.
type Client struct {
	link             *link
	grad, get, about string // subjects

	params   []float32
	at       version // of params
	pulled   bool    // at is set
	oneFrame bool    // so a publication shows all of the parameters
	epoch    uint64  // the link's, when the daemon was last known to hold at
	lineage  string  // the daemon's, at that time or before

	lastLineage string // that the daemon named

	answer    answer
	trusted   bool      // the daemon acknowledged a gradient, and nothing has gone wrong since
	yieldedAt time.Time // when the caller got the round
	unsure    bool      // only the daemon can say what to do next
	frame     []byte
}

// Connect joins a model's fleet. If the daemon is not there yet, it waits until it is or ctx ends.
func Connect(ctx context.Context, model string, creds transport.Credentials, options *Options) (*Client, error) {
	options = cmp.Or(options, &Options{})
	name := cmp.Or(options.Name, creds.User)
	switch {
	case creds.URL == "":
		return nil, errors.New("the credentials have no URL")
	case !transport.ValidName(model):
		return nil, fmt.Errorf("the model's name is %q, but must be %s", model, transport.NameRule)
	case !transport.ValidName(name):
		return nil, fmt.Errorf("the client's name, from Options.Name or else the credentials' user, is %q, but must be %s", name, transport.NameRule)
	}
	l, err := dial(model, name, creds, cmp.Or(options.Logger, slog.Default()).With("model", model, "client", name), options.Observe)
	if err != nil {
		return nil, err
	}
	c := &Client{
		link:  l,
		grad:  transport.Grad.ClientSubject(model, name),
		get:   transport.Get.ClientSubject(model, name),
		about: transport.Info.ClientSubject(model, name),
	}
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

// Close sends what is still buffered and disconnects.
func (c *Client) Close() { c.link.close() }

// Params returns the parameters that came last: the final ones, once [Client.Rounds] has ended without an error.
func (c *Client) Params() []float32 { return c.params }

// Info asks the daemon for the model's size, tensors and state.
func (c *Client) Info(ctx context.Context) (transport.ModelInfo, error) {
	var info transport.ModelInfo
	err := c.link.persist(ctx, func() (err error) {
		info, err = c.getInfo(ctx)
		return err
	})
	if err == nil && info.State == transport.StatePaused {
		c.link.observe(Paused, refusal.Paused)
	} else if err == nil {
		c.link.observe(Paused, nil)
	}
	return info, err
}

func (c *Client) getInfo(ctx context.Context) (info transport.ModelInfo, err error) {
	err = c.link.exchange(ctx, 1, 1,
		func(_ int, replyTo string) error { return c.link.publish(c.about, replyTo, nil) },
		func(_ int, data []byte) error {
			if _, err := parseAnswer(data); err != nil {
				return err
			}
			return json.Unmarshal(data, &info)
		})
	if err == nil {
		c.lastLineage = info.Lineage
	}
	return info, err
}

// parseAnswer returns a refusal as its error.
func parseAnswer(data []byte) (transport.Answer, error) {
	var a transport.Answer
	if err := json.Unmarshal(data, &a); err != nil {
		return a, fmt.Errorf("what answered is no robustgd daemon: %w", err)
	}
	return a, a.Err()
}

// LastRound returns the round of [Client.Params].
func (c *Client) LastRound() uint64 { return c.at.round }
