package client

import (
	"context"
	"slices"
	"time"

	"github.com/robustgd/robustgd/transport"
)

// closeTimeout is how long a link that closes waits for its last gradient to arrive.
const closeTimeout = 2 * time.Second

// link moves messages over one transport. What to do about a failure is the Client's to decide.
// Its methods fail with the daemon's refusal, with errLost if trying again may help, or with a final error.
type link interface {
	info(ctx context.Context) (transport.ModelInfo, error)
	// fetch downloads a round's parameters. Once it has begun, it resumes after a lost connection.
	fetch(ctx context.Context, d download) (version, error)
	// send uploads what the daemon does not hold yet of a gradient. While the session is trusted it need not wait
	// for the verdict, and await then returns a refusal.
	send(ctx context.Context, g *gradient) error
	// sendInvalid sends a message that the daemon will refuse as a gradient, and tries only once.
	sendInvalid(ctx context.Context, message []byte)
	// report sends an evaluator's figures, and returns the daemon's answer.
	report(ctx context.Context, figures []byte) ([]byte, error)
	// await waits for news of another round.
	await(ctx context.Context, w wait) (news, error)
	// close may be called from any goroutine, after the session has failed.
	close()
}

// target says where to connect, and as whom.
type target struct {
	url, model, name string
	creds            transport.Credentials
}

// source returns the kind of message by which this user fetches values.
func (t target) source() transport.Kind {
	if t.creds.Role == transport.RoleEvaluator {
		return transport.Model
	}
	return transport.Get
}

func openLink(s *session, to target) (link, error) {
	if isHTTP(to.url) {
		return openHTTP(s, to)
	}
	return openNATS(s, to)
}

// download names the parameters to fetch.
type download struct {
	lineage   string
	round     *uint64    // nil for the open one
	announced bool       // they are those of which await has just said laterRound
	into      *[]float32 // nil to learn only their version
	base      *base      // nil to take no difference
}

// room returns where a vector of this size goes, or nil.
func (d download) room(size int) []float32 {
	if d.into == nil {
		return nil
	}
	*d.into = slices.Grow((*d.into)[:0], size)[:size]
	return *d.into
}

// version tells one set of parameters from another. The round alone cannot: after a power cut or a restore,
// the daemon may reach the same round by other steps.
type version struct {
	round    uint64
	sum      uint64 // of the frames' checksums, each of which covers its place in the vector
	finished bool
}

func versionOf(f transport.Frame) version { return version{f.Round, uint64(f.Checksum), f.Finished} }

// position is a round in one of the daemon's histories.
type position struct {
	round   uint64
	lineage string
}

// wait says what await is waiting for.
type wait struct {
	after    position
	since    *uint64 // the round from which a difference is of use
	patience time.Duration
	newsOnly bool // no fetch will follow
}

// news is what await has heard.
type news uint8

const (
	silence    news = iota // nothing, for as long as the patience lasted
	doubt                  // the link cannot tell what has happened, so the client must ask
	prompt                 // the daemon has repeated a round or gone back, or the connection is a new one
	laterRound             // the newest round is announced
)
