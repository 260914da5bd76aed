package ledger

import (
	"fmt"
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/pnorm"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/evidence"
	"github.com/robustgd/robustgd/robustgd/internal/history"
)

// Model is what a ledger must know of the model that it keeps account for.
type Model struct {
	History     history.Settings
	Round       round.Settings
	Budget      Plan
	MaxGradient float64  // 0 if none is declared
	Smoothness  float64  // 0 if none is declared
	Noise       *float64 // deviation of each value of the mean gradient; nil if none is declared
}

// exact reports whether a full round's reference gradient sets its charge.
func (m Model) exact() bool {
	return m.Round.Reference != "" && (m.Budget.Scale > 0 || m.Noise != nil)
}

func (m Model) provesJumps() bool { return m.Smoothness > 0 && m.Noise != nil && *m.Noise == 0 }

func (m Model) evidence() evidence.Settings {
	return evidence.Settings{Settings: m.History, MaxGradient: m.MaxGradient}
}

// Memory is the most bytes that the model's ledger holds.
func (m Model) Memory() int64 {
	const perAccount = 1024
	var perValue int64
	if m.exact() || m.provesJumps() {
		perValue += 2 * 8
	}
	if m.provesJumps() {
		perValue += 3 * 8
	}
	return perValue*int64(m.Round.Size) + m.evidence().Memory() + perAccount*int64(m.maxAccounts())
}

// Round is one closed round.
type Round struct {
	evidence.Round

	Number         uint64
	Steps          uint64           // taken so far, this round's included
	Gradients      []round.Gradient // as they were sent, sorted by client, without the reference
	Weights        []float64        // of Gradients, with a sum of one; nil if they are equal
	Reference      []float32        // nil if there is none
	Params         []float32        // published for this round
	ReferenceError float64          // how far compression has moved the reference
	Applied        history.Floats   // the sketch of the applied gradient; nil if the step was discarded

	// WholeCentre is what Centre is the sketch of. It is read only if the budget's q is not 2.
	WholeCentre []float64
}

// Ledger judges one model's rounds. It is not safe for concurrent use.
type Ledger struct {
	model    Model
	state    State // without what examiner and jump hold
	history  *history.History
	examiner *evidence.Examiner
	jump     *evidence.Jump // nil unless the model allows the test
	alerts   []alert.Alert

	mean, wide []float64
	blame      []float64 // each gradient's part of the round's charge
}

// New returns a ledger with nothing spent, which judges clients by the given history.
func New(m Model, h *history.History) *Ledger {
	l := &Ledger{
		model:    m,
		state:    State{P: m.Budget.P, Q: m.Budget.Q, MinClients: m.Round.MinClients},
		history:  h,
		examiner: evidence.New(m.evidence(), h),
		blame:    make([]float64, m.Round.Clients),
	}
	if m.exact() || m.provesJumps() {
		l.mean, l.wide = make([]float64, m.Round.Size), make([]float64, m.Round.Size)
	}
	if m.provesJumps() {
		l.jump = evidence.NewJump(m.Round.Size, m.Smoothness)
	}
	return l
}

// Screen marks the samples of a round that the default rule is to give no weight, or to leave out. Record must follow.
func (l *Ledger) Screen(samples []history.Sample) {
	l.examiner.Screen(samples)
	for i := range samples {
		if a := l.find(samples[i].Client); a != nil && a.convicted() || slices.Contains(l.state.Forgotten, samples[i].Client) {
			samples[i].Suspect = true
		}
	}
}

// Record examines a round, charges it, and raises whatever alerts follow.
func (l *Ledger) Record(r Round) {
	findings := l.examiner.Examine(r.Round)
	l.dismissForgotten(r.Samples, findings)

	fade := 1.0
	if r.Steps > l.state.Steps {
		fade = l.model.Budget.fade()
	}
	l.state.Steps = r.Steps
	l.state.Rounds++
	l.measureScale(r.Gradients, findings)
	charge := l.charge(r, findings)
	l.state.Spent = l.accumulate(l.state.Spent, fade, charge)
	l.state.Unseen = l.accumulate(l.state.Unseen, fade, charge)

	charged := charge > roundingCharge*l.limit()
	if charged {
		l.extendEpisode(r)
	}
	l.judgeClients(r.Gradients, findings, fade)
	l.quarantineSuspects()
	l.raiseNotices()
	l.watchBudget()
	l.closeQuietEpisode(charged)
}

// accumulate adds a charge to a sum of charges. What has faded to nothing becomes zero.
func (l *Ledger) accumulate(sum, fade, charge float64) float64 {
	const negligible = 1e-9
	if charge == 0 && (sum == 0 || fade < 1 && sum < negligible*l.limit()) {
		return 0
	}
	return pnorm.Accumulate(sum, fade, charge, l.model.Budget.P)
}

// Spent is the p-norm of the charges so far.
func (l *Ledger) Spent() float64 { return l.state.Spent }

// Budget is b(n) for the steps taken so far. It is NaN while there is no round to measure a default scale from.
func (l *Ledger) Budget() float64 {
	if l.model.Budget.Scale == 0 && l.state.Measured == 0 {
		return math.NaN()
	}
	return l.limit()
}

// Exceeded reports whether spent has passed the budget since the ledger began or was reset.
func (l *Ledger) Exceeded() bool { return l.state.Exceeded }

// MustPause reports whether the policy is to pause, and the charges since [Ledger.Resume] exceed the budget.
func (l *Ledger) MustPause() bool {
	return l.model.Budget.Pause && l.settled() && l.state.Unseen > l.limit()
}

// Resume notes that the operator has seen the charges so far, so that they alone cannot pause training again.
func (l *Ledger) Resume() { l.state.Unseen = 0 }

// Reset forgets every charge. Suspects, quarantines and the scale stay.
func (l *Ledger) Reset() {
	l.state.Spent, l.state.Unseen, l.state.Exceeded = 0, 0, false
	for _, a := range l.state.Accounts {
		a.Spent = 0
	}
	l.endEpisode()
	l.watchBudget()
}

// TakeAlerts returns the alerts raised since the last call. Their Round is the caller's to set.
func (l *Ledger) TakeAlerts() []alert.Alert {
	alerts := l.alerts
	l.alerts = nil
	return alerts
}

// State is all that a ledger remembers. Its size does not grow with the model or with the names ever seen.
type State struct {
	P          float64 `cbor:"p"`
	Q          float64 `cbor:"q"`
	MinClients int     `cbor:"min_clients"`

	Rounds   uint64    `cbor:"rounds"`
	Steps    uint64    `cbor:"steps"`
	Norms    []float64 `cbor:"norms"`    // of the first rounds, ascending; their median is the default scale
	Measured uint64    `cbor:"measured"` // rounds that were looked at for it
	Spent    float64   `cbor:"spent"`
	Unseen   float64   `cbor:"unseen"` // spent since training was last resumed
	Raised   float64   `cbor:"raised"` // spent/b(n) at the last budget alert; 0 while none is active
	Exceeded bool      `cbor:"exceeded"`
	Harmless bool      `cbor:"harmless"` // the last budget alert said that the model was not harmed

	IdenticalAfter uint64 `cbor:"identical_after"` // the round before which no more twins are reported

	Accounts      []*Account     `cbor:"accounts"` // sorted by client
	Notices       []Notice       `cbor:"notices,omitempty"`
	Forgotten     []string       `cbor:"forgotten,omitempty"` // since the last round, which may still hold their gradients
	Episode       *Episode       `cbor:"episode,omitempty"`
	Evidence      evidence.State `cbor:"evidence"`
	Format1Growth struct {
		Alarm float64 `cbor:"alarm"` // above 0 while training diverged
	} `cbor:"growth,omitzero"` // only read
	Jump     evidence.JumpState `cbor:"jump"`
	Weighing uint64             `cbor:"weighing,omitempty"` // the fingerprint of the weights in the mean that Jump remembers
}

// State returns the ledger's memory, and adds its model-sized vectors to vectors. Both are valid until the ledger changes.
func (l *Ledger) State(vectors map[string][]float64) State {
	state := l.state
	state.Evidence = l.examiner.State()
	if l.jump != nil {
		state.Jump = l.jump.State(vectors)
	}
	return state
}

// Restore returns a ledger that goes on from state, and a line for each thing that changed settings have restarted.
func Restore(m Model, h *history.History, state State, vectors map[string][]float64) (l *Ledger, changes []string) {
	l = New(m, h)
	l.examiner = evidence.Restore(m.evidence(), h, state.Evidence)
	if l.jump != nil {
		l.jump.Restore(state.Jump, vectors)
	}
	l.state = state
	l.state.Format1Growth.Alarm = 0
	l.state.Evidence, l.state.Accounts = evidence.State{}, nil
	l.state.Norms, l.state.Forgotten = slices.Clone(state.Norms), slices.Clone(state.Forgotten)
	l.state.Notices = slices.Clone(state.Notices)
	for i, n := range state.Notices {
		l.state.Notices[i].Waiting = slices.Clone(n.Waiting)
	}
	if state.Episode != nil {
		l.state.Episode = new(*state.Episode)
	}
	l.state.P, l.state.Q = m.Budget.P, m.Budget.Q
	for _, saved := range state.Accounts {
		if saved != nil {
			*l.account(saved.Client) = *saved
		}
	}
	if state.P != m.Budget.P || state.Q != m.Budget.Q {
		changes = append(changes, fmt.Sprintf("the budget's norms changed from p = %v, q = %v to p = %v, q = %v, so the ledger restarts with nothing spent",
			state.P, state.Q, m.Budget.P, m.Budget.Q))
		if state.Q != m.Budget.Q {
			l.state.Norms, l.state.Measured = nil, 0
		}
		l.Reset()
	}
	return l, append(changes, l.liftForbiddenQuarantines()...)
}
