package trainer

import (
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd/round"
	"github.com/robustgd/robustgd/transport"
)

// published is the round that clients see. It is a copy, since the engine moves on before its step is saved.
type published struct {
	round            uint64
	params           []float32 // nil until a gateway has heard its upstream
	lineage          string    // see [transport.ModelInfo]
	paused, finished bool
	cache            frameCache
}

func (p *published) set(round uint64, params []float32, gate round.Gate) {
	if p.params == nil || round < p.round || round == p.round && !slices.Equal(params, p.params) {
		p.lineage = rand.Text()
	}
	p.round, p.params = round, append(p.params[:0], params...)
	p.cache.forget()
	p.paused, p.finished = gate.Paused, gate.Finished
}

// run returns up to limit parameters from offset.
func (p *published) run(offset, limit int) []float32 {
	return p.params[offset:min(offset+limit, len(p.params))]
}

// frame encodes up to limit parameters from offset. The result is valid until the next call.
func (p *published) frame(offset, limit int) []byte {
	return p.cache.encode(transport.Frame{
		Round: p.round, Total: len(p.params), Offset: offset, Loss: transport.NoLoss(), Finished: p.finished, Values: p.run(offset, limit),
	}, limit)
}

func (p *published) json(offset int, values []float32) []byte {
	message := transport.JSONParams{Round: p.round, Params: values, Finished: p.finished}
	if len(values) < len(p.params) {
		message.Offset, message.Size = &offset, len(p.params)
	}
	data, _ := json.Marshal(message) // the parameters are finite
	return data
}

// frameValues returns how many parameters go into a frame: all, if they may. Otherwise a frame with its subject
// fits the 64 KiB that a NATS server reads at once, which spares the server a buffer and a copy for each.
func (t *Trainer) frameValues() int {
	const inOneRead = 16_000
	most := transport.FrameValues(t.bus.MaxPayload())
	if t.size <= most {
		return most
	}
	return min(most, inOneRead)
}

// jsonValues returns how many parameters are sure to fit one JSON message.
func (t *Trainer) jsonValues() int {
	const longestNumber, envelope = len("-340282350000000000000,"), 128
	return int(min(max((t.bus.MaxPayload()-envelope)/int64(longestNumber), 1), transport.MaxJSONValues))
}

// Round returns the round that clients see. It waits for no step.
func (t *Trainer) Round() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.published.round
}

// Publish sends the open round's parameters again, as is due at each start and reconnect.
func (t *Trainer) Publish() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.publish()
}

// publish ignores a link that is down, since the reconnect publishes again.
func (t *Trainer) publish() {
	p := &t.published
	if p.params == nil {
		return
	}
	_ = t.bus.Publish(transport.Params.Subject(t.name), p.frame(0, t.frameValues()))
	if subject := transport.ParamsJSON.Subject(t.name); t.size <= t.jsonValues() && t.bus.HasSubscribers(subject) {
		_ = t.bus.Publish(subject, p.json(0, p.params))
	}
}

// remind tells the log and the fleet that the round is still short of clients.
func (t *Trainer) remind() {
	t.mu.Lock()
	p := t.collector.Progress(t.now())
	t.publish()
	t.mu.Unlock()
	t.log.Info(fmt.Sprintf("round %d has %d of %d gradients", t.published.round, p.Have, p.Need),
		logs.Event("waiting"), zap.Uint64("round", t.published.round), zap.Int("have", p.Have), zap.Int("need", p.Need))
}

// answerGet returns the number of values that it sent.
func (t *Trainer) answerGet(m parsed) int {
	p, offset := &t.published, m.get.Offset
	var values []float32
	switch asked := m.get.Round; {
	case asked != nil && *asked < p.round:
		t.refuse(m, refusal.New(refusal.Stale, "the parameters of round %d are gone, and round %d is open", *asked, p.round), 0)
	case asked != nil && *asked > p.round:
		t.refuse(m, refusal.New(refusal.Future, "there is no round %d yet, and round %d is open", *asked, p.round), 0)
	case offset >= t.size:
		t.refuse(m, refusal.New(refusal.WrongSize, "offset %d is beyond the model's %d values", offset, t.size), 0)
	case m.get.Format == "json":
		values = p.run(offset, t.jsonValues())
		t.answer(m, p.json(offset, values))
	default:
		values = p.run(offset, t.frameValues())
		t.answer(m, p.frame(offset, t.frameValues()))
	}
	return len(values)
}
