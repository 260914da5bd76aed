package optim

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/setting"
)

// Momentum holds the coefficients of the update
//
//	y = x + Gamma·(x − previous)
//	next = x + Beta·(x − previous) − Eta·gradient(y)
type Momentum struct {
	Eta   float64 `cbor:"eta" json:"eta"`
	Beta  float64 `cbor:"beta" json:"beta"`
	Gamma float64 `cbor:"gamma" json:"gamma"`
}

func (m Momentum) remembers() bool { return m.Beta != 0 || m.Gamma != 0 }

// Two more names for [Tuning], each the fastest of its kind on quadratics.
const (
	FastGD       = "gd-fast"
	QuadraticAGD = "agd-quadratic"
)

// Tuning returns the textbook coefficients of HeavyBall, AGD, TMM, FastGD or QuadraticAGD, and
// those of GD for any other name.
func Tuning(name string, l, mu float64) Momentum {
	root := math.Sqrt(l / mu)
	h := (root - 1) / (root + 1)
	switch name {
	case FastGD:
		return Momentum{Eta: 2 / (l + mu)}
	case HeavyBall:
		return Momentum{Eta: 4 / (l + mu + 2*math.Sqrt(l*mu)), Beta: h * h}
	case AGD:
		return Momentum{Eta: 1 / l, Beta: h, Gamma: h}
	case QuadraticAGD:
		t := math.Sqrt(3*l/mu + 1)
		beta := (t - 2) / (t + 2)
		return Momentum{Eta: 4 / (3*l + mu), Beta: beta, Gamma: beta}
	case TMM:
		rate := 1 - 1/root
		beta := rate * rate / (2 - rate)
		return Momentum{Eta: (1 + rate) / l, Beta: beta, Gamma: beta / (1 + rate)}
	}
	return Momentum{Eta: 1 / l}
}

var (
	textbookKeys   = slices.Concat(curvatureKeys, []string{"eta", "beta", "gamma"})
	riskAverseKeys = slices.Concat(scheduleKeys, []string{"slack", "switch_at"})
)

// resolveTextbook applies eta, beta and gamma to a standard tuning, as long as the method stays what its name says.
func resolveTextbook(s Settings) (Method, error) {
	l, mu, err := s.constants()
	if err = cmp.Or(s.refuseSchedule(), err); err != nil {
		return nil, err
	}
	m := Tuning(s.Method, l, mu)
	m.Eta, m.Beta = setting.Or(s.Eta, m.Eta), setting.Or(s.Beta, m.Beta)
	if s.Method == AGD {
		m.Gamma = m.Beta
	}
	switch gamma := setting.Or(s.Gamma, m.Gamma); {
	case s.Method == GD && m.Beta != 0:
		return nil, setting.Errorf("beta", `must be 0 for method "gd": "heavy-ball", "agd" and "tmm" have momentum`)
	case s.Method == TMM:
		m.Gamma = gamma
	case gamma != m.Gamma:
		return nil, setting.Errorf("gamma", `must be %v for method %q: only "tmm" leaves it free`, m.Gamma, s.Method)
	}
	return Constant{m}, nil
}

func resolveRiskAverse(s Settings) (Method, error) {
	l, mu, err := s.constants()
	if err != nil {
		return nil, err
	}
	design := RiskAverse(s.Method, l, mu, setting.Or(s.Slack, DefaultSlack))
	if s.SwitchAt != 0 {
		return resolveSwitch(s, design)
	}
	return Constant{design.Momentum}, s.refuseSchedule()
}

// Constant is the method whose coefficients are the same in every step.
type Constant struct{ Momentum }

// At implements [Linear].
func (c Constant) At(uint64) Momentum { return c.Momentum }

// StepSize implements [Method].
func (c Constant) StepSize(uint64) float64 { return c.Eta }

// Proof implements [Method].
func (c Constant) Proof(l, mu float64) (Proof, error) {
	if !c.remembers() && c.Eta <= 1/l {
		return Proof{Share: 1}, nil
	}
	certified, holds := Certify(l, mu, c.Momentum)
	if !holds {
		return Proof{}, errors.New("no proof covers this eta, beta and gamma; the default ones of advgd, ra-tmm, ra-agd, gd and agd have one")
	}
	return Proof{Momentum: certified, Until: math.MaxUint64, Share: 1}, nil
}

func (c Constant) describe() string {
	return fmt.Sprintf("(eta %.4g, beta %.4g, gamma %.4g)", c.Eta, c.Beta, c.Gamma)
}

func (c Constant) tuning() Numbers {
	return Numbers{{"eta", c.Eta}, {"beta", c.Beta}, {gammaName, c.Gamma}}
}

func (c Constant) values(size int) (values int) {
	if c.remembers() {
		values += size
	}
	if c.Gamma != 0 {
		values += size
	}
	return values
}

func (c Constant) start(r *run, saved *memory) stepper { return startLinear(c, r, saved) }
