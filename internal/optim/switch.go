package optim

import (
	"fmt"
	"math"
)

func resolveSwitch(s Settings, design Certified) (Method, error) {
	schedule, err := s.schedule(design.L, design.Mu)
	method := Switch{Momentum: design.Momentum, Schedule: schedule, After: uint64(s.SwitchAt)}
	if s.SwitchAt == Auto {
		// Exact gradients shrink the bound on the gap by e³ in this many steps. Fewer than ten say too little under noise.
		method.After, method.Window = math.MaxUint64, uint64(max(10, math.Ceil(3/design.Decay)))
	}
	return method, err
}

// Switch is risk-averse momentum, and then Adv-GD from its own first step.
type Switch struct {
	Momentum Momentum
	Schedule Schedule
	After    uint64 // the last step of momentum; the largest uint64 until a run has chosen it
	Window   uint64 // unless 0, the run chooses After among the multiples of this
}

// At implements [Linear].
func (s Switch) At(k uint64) Momentum {
	if k > s.After {
		return s.Schedule.At(k - s.After)
	}
	return s.Momentum
}

func (s Switch) undecided() bool { return s.After == math.MaxUint64 }

// StepSize implements [Method].
func (s Switch) StepSize(k uint64) float64 {
	if s.undecided() && k > 2*s.Window {
		return math.NaN()
	}
	return s.At(k).Eta
}

// Proof implements [Method]. A bound under noise needs steps that are fixed in advance. So where the run chooses
// the switch, each choice j = 1, 2, … and not having chosen (j = 0) get 1/((j+1)(j+2)) of the chance of failure.
// These shares sum to 1, so the bounds of all choices hold together.
func (s Switch) Proof(l, mu float64) (Proof, error) {
	proof, err := Constant{s.Momentum}.Proof(l, mu)
	proof.Until = min(proof.Until, s.After)
	if s.Window > 0 {
		var j float64
		if !s.undecided() {
			j = float64(s.After / s.Window)
		}
		proof.Share = 1 / ((j + 1) * (j + 2))
	}
	return proof, err
}

func (s Switch) describe() string {
	when := fmt.Sprint("after step ", s.After)
	if s.undecided() {
		when = fmt.Sprintf("once %d steps no longer shorten the gradients", s.Window)
	}
	return fmt.Sprintf("%s, then %s %s", Constant{s.Momentum}.describe(), AdvGD, when)
}

func (s Switch) tuning() Numbers {
	return append(append(s.Schedule.tuning(), Constant{s.Momentum}.tuning()...), Number{"switch_at", float64(s.After)})
}

func (s Switch) values(size int) int { return Constant{s.Momentum}.values(size) }

func (s Switch) start(r *run, saved *memory) stepper {
	if s.Window == 0 {
		return startLinear(s, r, saved)
	}
	w := &watchedSwitch{sum: saved.numbers.get("sum"), seen: saved.numbers.get("seen"), level: saved.numbers.get("level")}
	if after := saved.numbers.get("switched_at"); after > 0 && after <= float64(r.steps) {
		s.After = uint64(after)
	}
	w.Switch = s
	w.linear = startLinear(&w.Switch, r, saved)
	return w
}

// watchedSwitch is a run of a [Switch] that hands over once progress has sunk into the noise: when the gradients'
// squared length has not halved from one window to the next. It averages logarithms, which no one spike moves far.
type watchedSwitch struct {
	Switch
	*linear
	seen  float64 // gradients since the watch began
	sum   float64 // of the logarithms in this window
	level float64 // their mean in the last one
}

func (w *watchedSwitch) step(g []float64) (Motion, bool) {
	length := w.length(g)
	if !w.undecided() {
		return w.stepAlong(g, length)
	}
	before, window := *w, float64(w.Window)
	w.sum += 2 * math.Log(max(length, math.SmallestNonzeroFloat32))
	w.seen++
	if (w.steps+1)%w.Window == 0 {
		if w.seen >= 2*window && w.sum/window > w.level-math.Ln2 {
			w.After = w.steps + 1
		}
		w.level, w.sum = w.sum/window, 0
	}
	motion, taken := w.stepAlong(g, length)
	if !taken {
		*w = before
	}
	return motion, taken
}

func (w *watchedSwitch) nextStepSize() float64 { return w.scale * w.At(w.steps+1).Eta }

func (w *watchedSwitch) save(m *memory) {
	w.linear.save(m)
	if w.undecided() {
		m.numbers = Numbers{{"seen", w.seen}, {"sum", w.sum}, {"level", w.level}}
	} else {
		m.numbers = Numbers{{"switched_at", float64(w.After)}}
	}
}
