package robustgd

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/bound"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/pnorm"
	"github.com/robustgd/robustgd/internal/setting"
)

// Bounds are upper bounds on the gap f(x) − f* of [Engine.Model]. Each is NaN, with a reason, where its
// proof does not hold. docs/bounds.md lists what they suppose.
type Bounds struct {
	Declared       float64 `json:"declared"` // if the fleet's mean kept within the budget of the true gradient
	DeclaredReason string  `json:"declared_reason,omitempty"`
	Observed       float64 `json:"observed"` // if the reference is right, or else at most Tolerate clients lied
	ObservedReason string  `json:"observed_reason,omitempty"`
	Confidence     float64 `json:"confidence,omitzero"` // under declared noise, the least chance that Declared holds
}

// MarshalJSON writes NaN as null, where encoding/json would fail.
func (b Bounds) MarshalJSON() ([]byte, error) {
	type fields Bounds
	return jsonx.Marshal(fields(b)), nil
}

// BoundsState is what the error bounds remember.
type BoundsState struct {
	Premises Premises  `cbor:"premises"`
	Declared Track     `cbor:"declared"`
	Observed Track     `cbor:"observed"`
	Fleet    uint64    `cbor:"fleet"` // a hash of the clients of full rounds; 0 before the first
	Moves    []float64 `cbor:"moves"` // how far the parameters moved in each of the last rounds, newest first
}

// Premises are the settings that a bound rests on, beside the optimizer's steps. If one changes, the bounds restart.
type Premises struct {
	Numbers   [10]float64 `cbor:"numbers"`
	Reference string      `cbor:"reference"`
	Weights   uint64      `cbor:"weights,omitempty"` // a fingerprint
}

// Track is one bound's progress.
type Track struct {
	Certificate bound.Certificate `cbor:"certificate,omitzero"`
	Running     bool              `cbor:"running"`
	Reason      string            `cbor:"reason,omitempty"` // why it is not running
	Void        bool              `cbor:"void,omitempty"`   // and stays so until the budget is reset
}

// Why a bound has stopped.
const (
	reasonUnstarted   = "no step has been taken since the bounds started"
	reasonExceeded    = "spent has exceeded the budget"
	reasonDisproved   = "a gradient was longer than the bound allows, so smoothness, convexity or what is supposed of the clients is wrong"
	reasonNoisyChange = "a gradient was clipped, compressed or stale, or a step was projected, and under noise the proof allows none of these"
	reasonTooOld      = "a gradient of the last round was too old to allow for"
	reasonNoReference = "the last round closed without the reference"
	reasonPartial     = "the last round was not full, so the true gradient is unknown"
	reasonFleet       = "rounds have had different clients or weights, so they have no one loss in common"
	reasonLiars       = "there is evidence that more than tolerate clients lie"
)

// prover keeps both bounds.
type prover struct {
	plan                   Plan
	declared, observed     bound.Course
	noDeclared, noObserved string // why the settings allow no such bound
	state                  BoundsState
}

func newProver(p Plan, optimizer *optim.Optimizer) *prover {
	size, noise := p.Round.Size, p.Optimizer.Noise
	v := &prover{plan: p}
	var err error
	v.observed, err = bound.Follow(p.Optimizer, bound.Problem{Size: size, P: 1})
	if err == nil && optimizer.Scale() < 1 {
		err = errors.New("training diverged, so smoothness is too low or the gradients are not what the bounds suppose")
	}
	if err != nil {
		v.noDeclared, v.noObserved = err.Error(), err.Error()
		return v
	}
	v.observed.Settle(optimizer.Linear())
	v.declared = v.observed
	v.declared.Sigma, v.declared.P, v.declared.ToEuclidean = setting.Or(noise, 0), p.Budget.P, pnorm.ToEuclidean(size, p.Budget.Q)

	switch {
	case p.Budget.Scale == 0:
		v.noDeclared = "budget.scale is not set, so no budget is declared"
	case p.Budget.Window > 0:
		v.noDeclared = "with budget.window, total corruption has no limit"
	case describeRule(p.Aggregate) != meanRule:
		v.noDeclared = `the aggregator is not "mean", and a robust rule has a bias of its own on uneven data`
	}
	if setting.Or(noise, 1) != 0 {
		v.noObserved = "gradients are not declared exact, by optimizer.noise = 0"
	}
	v.state.Premises = Premises{Reference: p.Round.Reference, Weights: p.weighting.fingerprint(), Numbers: [...]float64{
		p.Optimizer.L, p.Optimizer.Mu, setting.Or(noise, -1), p.Optimizer.Tail,
		p.Budget.P, p.Budget.Q, p.Budget.Scale, p.Budget.Exponent, float64(p.Round.Tolerate), float64(p.Round.Clients),
	}}
	return v
}

// active reports whether the settings allow either bound. If not, rounds spend nothing on them.
func (v *prover) active() bool { return v.noDeclared == "" || v.noObserved == "" }

// save returns nil if there is nothing to remember.
func (v *prover) save() *BoundsState {
	if !v.active() {
		return nil
	}
	return &v.state
}

// restore goes on from a state that rests on the same premises, and reports whether it could.
func (v *prover) restore(saved *BoundsState) bool {
	if saved == nil || saved.Premises != v.state.Premises {
		return false
	}
	v.state = *saved
	v.state.Moves = slices.Clone(saved.Moves)
	// A bound that the settings rule out misses steps, so it must not go on later from where it was.
	if v.noDeclared != "" {
		v.state.Declared = Track{}
	}
	return true
}

// reset lets a void bound start again with the next step. The declared one restarts in any case, since
// the charges that would contradict it are gone.
func (v *prover) reset() {
	v.state.Declared = Track{}
	if v.state.Observed.Void {
		v.state.Observed, v.state.Fleet = Track{}, 0
	}
}

// Bounds returns the error bounds as they stand.
func (e *Engine) Bounds() Bounds {
	v, budget := e.prover, e.ledger.Budget()
	b := Bounds{Declared: math.NaN(), Observed: math.NaN()}
	declared := v.state.Declared
	if e.ledger.Exceeded() {
		declared.void(reasonExceeded)
	}
	b.DeclaredReason = cmp.Or(v.noDeclared, e.whyNot(declared))
	b.ObservedReason = cmp.Or(v.noObserved, e.whyNot(v.state.Observed))
	if b.ObservedReason == "" && e.plan.Round.Reference == "" && e.tooManyLiars() {
		b.ObservedReason = reasonLiars
	}

	switch certificate := declared.Certificate; {
	case b.DeclaredReason != "":
	case v.declared.Sigma > 0:
		b.Declared, b.Confidence = certificate.Tail(v.declared.Problem, budget, v.halfTail()*v.declared.TailShare()), 1-e.plan.Optimizer.Tail
	default:
		b.Declared = certificate.Gap(v.declared.Problem, budget)
	}
	if b.ObservedReason == "" {
		b.Observed = v.state.Observed.Certificate.Gap(v.observed.Problem, 0)
	}
	return b
}

// halfTail is the chance of failure allowed to each of the first gap's bound and the noise after it.
func (v *prover) halfTail() float64 { return v.plan.Optimizer.Tail / 2 }

func (e *Engine) whyNot(t Track) string {
	switch {
	case t.Running:
		return ""
	case t.Void:
		return t.Reason + "; a budget reset starts the bound again"
	}
	return cmp.Or(t.Reason, reasonUnstarted)
}

func (e *Engine) tooManyLiars() bool {
	suspects := 0
	for _, verdict := range e.Verdicts() {
		if verdict.Suspect {
			suspects++
		}
	}
	return suspects > e.plan.Round.Tolerate || e.plan.Round.Tolerate == 0 && e.ledger.Spent() > 0
}
