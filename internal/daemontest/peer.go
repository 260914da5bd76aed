package daemontest

import (
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/transport"
)

// Peer speaks the protocol by hand, for what the client package would never send.
type Peer struct {
	*nats.Conn
	// Errors gets what the server reports apart from any request, such as a permission violation.
	Errors chan error
	t      testing.TB
}

// Dial connects until the test ends.
func Dial(t testing.TB, creds transport.Credentials, extra ...nats.Option) *Peer {
	t.Helper()
	p := &Peer{t: t, Errors: make(chan error, 64)}
	options, err := creds.Options()
	p.check(err)
	options = append(options, nats.Timeout(time.Minute), nats.NoReconnect(), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		select {
		case p.Errors <- err:
		default:
		}
	}))
	p.Conn, err = nats.Connect(creds.URL, append(options, extra...)...)
	p.check(err)
	t.Cleanup(p.Close)
	return p
}

func (p *Peer) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// Ask sends a request on robustgd.<subject>, and returns the answer.
func (p *Peer) Ask(subject string, body []byte) []byte {
	p.t.Helper()
	reply, err := p.Request("robustgd."+subject, body, time.Minute)
	p.check(err)
	return reply.Data
}

// Say is Ask for a message that gets an acknowledgement or a refusal.
func (p *Peer) Say(subject, body string) (answer transport.Answer) {
	p.t.Helper()
	p.check(json.Unmarshal(p.Ask(subject, []byte(body)), &answer))
	return answer
}

// Params gets the first frame of a model's parameters as a client.
func (p *Peer) Params(model, client string) transport.Frame {
	p.t.Helper()
	return p.frame(p.Ask(model+".get."+client, nil))
}

func (p *Peer) frame(data []byte) transport.Frame {
	p.t.Helper()
	frame, why := transport.ParseFrame(data)
	if why != nil {
		p.t.Fatalf("%.200q: %v", data, why)
	}
	return frame
}

// Watch subscribes to robustgd.<subject>.
func (p *Peer) Watch(subject string) *nats.Subscription {
	p.t.Helper()
	sub, err := p.SubscribeSync("robustgd." + subject)
	p.check(err)
	p.check(p.FlushTimeout(time.Minute))
	return sub
}

// Next returns a subscription's next message.
func (p *Peer) Next(sub *nats.Subscription) []byte {
	p.t.Helper()
	msg, err := sub.NextMsg(time.Minute)
	p.check(err)
	return msg.Data
}

// NextFrame is Next for a subscription to parameters.
func (p *Peer) NextFrame(sub *nats.Subscription) transport.Frame {
	p.t.Helper()
	return p.frame(p.Next(sub))
}

// AwaitRound reads a subscription to parameters until it brings this round or a later one.
func (p *Peer) AwaitRound(sub *nats.Subscription, round uint64) {
	p.t.Helper()
	for got := uint64(0); got < round; {
		got = p.NextFrame(sub).Round
	}
}
