// Package model is one model's state machine. Messages and the time go in; replies, and what to save and send,
// come out. It has no socket, file, subject, goroutine, lock or clock.
//
// Its caller does this, under one lock:
//
//  1. Pass each message to [Model.Handle], and send the reply.
//  2. Call [Model.Tick] at [Model.Deadline].
//  3. In the phase [Stepping], call [Model.Step] and then [Model.Stepped].
//  4. While [Model.Unsaved], store [Model.Snapshot], and then call [Model.Saved] or [Model.SaveFailed].
//  5. After each of 2 to 4, carry out [Model.TakeOutput].
//
// So clients see a round only once it is stored. Handle never touches the learner or a closed round, which lets
// the step and the write run without the lock.
package model

import (
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/params"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/codec"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/transport"
)

// Phase says what a model is waiting for.
type Phase string

// A model goes round the first three phases. A [Gateway] passes through Following before it collects again.
const (
	Collecting Phase = "collecting" // gradients for the open round
	Stepping   Phase = "stepping"   // the step of a round that has closed
	Saving     Phase = "saving"     // the save of a learner that is ahead of what clients see
	Following  Phase = "following"  // the upstream's next round
)

// Model is what a [Trainer] and a [Gateway] have in common.
type Model struct {
	role      role
	phase     Phase
	config    config.Model
	layout    modelfile.Layout
	learner   robustgd.Learner
	collector *round.Collector

	params params.Store
	shown  shown

	experiment store.Experiment
	lent       params.Lent

	queue     queue
	allowance allowance
	offences  map[string]offence // that the learner has not heard of yet

	alerts   []alert.Alert // raised, and not saved yet
	mustSync bool          // something rarer than a step has changed, and is not saved yet
	failure  error         // of the latest save

	out            Output
	refusals       refusalLog
	nextProgressAt time.Duration
	refused        map[refusal.Code]uint64 // since the start
	ignored        uint64
}

// role is what differs between a [Trainer] and a [Gateway].
type role interface {
	// restore replaces the learner.
	restore(robustgd.Settings, robustgd.State, map[string][]float64) (changes []string, err error)
	// open begins the first round after a start.
	open(now time.Duration)
	// stepped comes before a step's save, and proceed ends the phase Saving.
	stepped()
	proceed(now time.Duration)
	// checkOverflow acts on the clients that have overflowed in the round that is being collected.
	checkOverflow()
	// deadline returns when the role next has something to do.
	deadline() time.Duration
	// heldUp returns the state in which an upstream keeps the model, or "" if it may train.
	heldUp() string
	upstream() *admin.Upstream
	// difference returns the compressed payloads that lead to the learner's parameters, or nil.
	difference() [][]byte
}

// shown is what clients have been told. The learner moves on before its step is saved.
type shown struct {
	round, oldest    uint64
	lineage          string // "" until there are parameters
	lineageTag       uint32
	paused, finished bool
	tensors          []transport.Tensor
	checksums        map[string]uint32
	compression      string      // it changes only with the lineage
	exact            []codec.Run // the running statistics
}

// Output is what a model wants done.
type Output struct {
	Log      []Note
	Announce *params.Round // to broadcast, and then release; before the replies
	Replies  []Reply
}

// Note is a line for the log.
type Note struct {
	Level          zapcore.Level
	Event, Message string
	Fields         []zap.Field
}

// Origin is where a model starts from.
type Origin struct {
	Layout modelfile.Layout
	Roster []round.ClientState
	Saved  *store.Snapshot // nil for a model that has never run,
	Values []float64       // which starts at these, or else at zeros,
	Init   string          // for which this stands
}

func newModel(r role, cfg config.Model, layout modelfile.Layout) *Model {
	m := &Model{
		role: r, config: cfg, collector: round.NewCollector(cfg.Plan.Round),
		queue: newQueue(cfg.Plan.Round.Tolerate), allowance: newAllowance(cfg.Size), refused: map[refusal.Code]uint64{},
	}
	m.setLayout(layout)
	return m
}

func (m *Model) resume(from Origin) error {
	saved := from.Saved
	m.experiment = saved.Experiment
	m.experiment.Journal = store.Journal{}
	changes, err := m.role.restore(m.config.Settings, saved.Engine, saved.Vectors)
	m.collector.Restore(saved.Rounds, from.Roster)
	m.noteChanges(changes)
	m.mustSync = len(changes) > 0
	return err
}

func (m *Model) setLayout(layout modelfile.Layout) {
	m.layout, m.shown.tensors, m.shown.exact = layout, nil, nil
	m.shown.checksums = layout.Checksums()
	averaged := layout.Statistics()
	for _, t := range layout.Tensors {
		m.shown.tensors = append(m.shown.tensors, transport.Tensor{Name: t.Name, Shape: t.Shape, Offset: t.Offset, Statistic: averaged[t.Name]})
		if averaged[t.Name] && t.Size() > 0 {
			m.shown.exact = append(m.shown.exact, codec.Run{Offset: t.Offset, Length: t.Size()})
		}
	}
}

// Open begins the learner's round. Call it once, and pass no message in until that round is stored.
// Nobody may be listening yet, so it leaves the first broadcast to [Model.Announce].
func (m *Model) Open(now time.Duration) {
	m.role.open(now)
	m.setAnnouncement(nil)
}

// Phase returns what the model is waiting for.
func (m *Model) Phase() Phase { return m.phase }

// Learner returns the engine or the gateway, for reading between steps.
func (m *Model) Learner() robustgd.Learner { return m.learner }

// Layout returns the model's tensors.
func (m *Model) Layout() modelfile.Layout { return m.layout }

// Tolerate returns how many clients may lie.
func (m *Model) Tolerate() int { return m.config.Plan.Round.Tolerate }

// Round returns the round that clients see.
func (m *Model) Round() uint64 { return m.shown.round }

// Params returns the published parameters, which need no lock.
func (m *Model) Params() *params.Store { return &m.params }

// TakeOutput returns what has come up since the last call.
func (m *Model) TakeOutput() Output {
	out := m.out
	m.out = Output{}
	return out
}

// Deadline returns when the model next needs [Model.Tick] or its step. Any other call may change it.
func (m *Model) Deadline() time.Duration {
	if m.phase == Stepping || len(m.offences) > 0 || m.collector.HasAlerts() {
		return 0
	}
	return min(m.collector.Deadline(), m.refusals.due(), m.role.deadline())
}

// Tick lets time pass, which may close the round.
func (m *Model) Tick(now time.Duration) {
	if short := m.collector.Tick(now); short {
		m.noteWaiting(m.collector.Progress(now))
		m.Announce()
	}
	m.noteClosed()
	if now >= m.refusals.due() {
		m.SummariseRefusals(now)
	}
	if m.phase == Collecting {
		m.role.checkOverflow()
	}
	m.reportOffences()
	m.gatherAlerts()
}

// noteClosed follows each call that may have closed the round.
func (m *Model) noteClosed() {
	if m.phase == Collecting && m.collector.Closed() {
		m.phase = Stepping
	}
}

// Step gives the closed round to the learner, and returns how many gradients it had. It may run beside [Model.Handle].
func (m *Model) Step() (gradients int, err error) {
	held := m.collector.Gradients()
	return len(held), m.learner.Step(held)
}

// Stepped ends the phase Stepping, with the error of [Model.Step].
func (m *Model) Stepped(err error) {
	if err != nil {
		m.note(zap.ErrorLevel, "round_discarded", "the round could not be used, and is asked for again: "+err.Error())
	}
	m.phase = Saving
	m.role.stepped()
}

// publish shows clients the learner's round, and gives the messages that were waiting their turn.
func (m *Model) publish(now time.Duration, phase Phase) {
	m.showParams()
	m.allowance.roundOpened()
	m.enter(now, phase)
}

// reopen collects for the learner's round from the start.
func (m *Model) reopen(now time.Duration) {
	m.collector.Open(now, m.learner.Round(), m.learner.Gate())
	m.publish(now, Collecting)
}

func (m *Model) showParams() {
	s := &m.shown
	s.round, s.paused, s.finished = m.learner.Round(), m.learner.Paused(), m.learner.Finished()
	s.oldest, s.compression = m.learner.Gate().Oldest, m.config.Plan.Compression
	m.params.Compress(s.compression)
	m.params.Publish(s.round, m.learner.Params(), m.role.difference(), s.finished, params.Capacity(m.config.Plan.Round.Tolerate))
	m.Announce()
	s.lineage, s.lineageTag = m.out.Announce.Lineage, transport.LineageTag(m.out.Announce.Lineage)
}

// Announce has the open round broadcast again, as is due at each start and reconnect.
func (m *Model) Announce() { m.setAnnouncement(m.params.Open()) }

func (m *Model) setAnnouncement(r *params.Round) {
	if m.out.Announce != nil {
		m.out.Announce.Release()
	}
	m.out.Announce = r
}
