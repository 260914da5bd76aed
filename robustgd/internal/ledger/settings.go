package ledger

import (
	"math"

	"github.com/robustgd/robustgd/internal/setting"
)

const (
	defaultWindow = 1000
	defaultWarnAt = 0.8
	maxExponent   = 10 // keeps b(n) finite for as many steps as can be counted
)

// Settings declare a corruption budget b(n) = scale·n^exponent, and what to do about evidence.
// The zero value is the default budget.
type Settings struct {
	P          *float64 `toml:"p"`           // norm over rounds; default 1
	Q          *float64 `toml:"q"`           // norm within a gradient; default 2
	Scale      *float64 `toml:"scale"`       // default: the median gradient norm of the first ten rounds
	Exponent   *float64 `toml:"exponent"`    // default 0.5/p
	Window     *int64   `toml:"window"`      // steps over which charges fade; default 1000, or 0 (never) with a Scale
	WarnAt     *float64 `toml:"warn_at"`     // share of the budget; default 0.8
	OnExceeded string   `toml:"on_exceeded"` // "alert" (default) or "pause"
	OnSuspect  string   `toml:"on_suspect"`  // "alert" (default) or "quarantine"
}

// Plan is a valid budget with every default filled in.
type Plan struct {
	P, Q       float64
	Scale      float64 // 0 if it is measured from the first rounds
	Exponent   float64
	Window     uint64 // 0 if charges never fade
	WarnAt     float64
	Pause      bool // when the budget is exceeded
	Quarantine bool // suspects
}

// Resolve fills in the defaults. Its error is a [setting.Error].
func (s Settings) Resolve() (Plan, error) {
	p := Plan{
		P:          setting.Or(s.P, 1),
		Q:          setting.Or(s.Q, 2),
		Scale:      setting.Or(s.Scale, 0),
		WarnAt:     setting.Or(s.WarnAt, defaultWarnAt),
		Pause:      s.OnExceeded == "pause",
		Quarantine: s.OnSuspect == "quarantine",
	}
	p.Exponent = setting.Or(s.Exponent, 0.5/p.P)
	window := setting.Or(s.Window, defaultWindow)
	if s.Window == nil && s.Scale != nil {
		window = 0
	}
	p.Window = uint64(window)

	// Each condition is written so that NaN fails it.
	switch {
	case !(p.P >= 1):
		return Plan{}, setting.Errorf("p", "must be at least 1, or inf, not %v", p.P)
	case !(p.Q >= 1):
		return Plan{}, setting.Errorf("q", "must be at least 1, or inf, not %v", p.Q)
	case s.Scale != nil && !(p.Scale > 0 && p.Scale <= math.MaxFloat64):
		return Plan{}, setting.Errorf("scale", "must be a finite number above 0, not %v", p.Scale)
	case !(p.Exponent >= 0 && p.Exponent <= maxExponent):
		return Plan{}, setting.Errorf("exponent", "must be from 0 to %d, not %v", maxExponent, p.Exponent)
	case window < 0:
		return Plan{}, setting.Errorf("window", "must be a number of steps, or 0 for charges that never fade, not %d", window)
	case !(p.WarnAt > 0 && p.WarnAt <= 1):
		return Plan{}, setting.Errorf("warn_at", "must be a share of the budget, above 0 and at most 1, not %v", p.WarnAt)
	case !p.Pause && s.OnExceeded != "" && s.OnExceeded != "alert":
		return Plan{}, setting.Errorf("on_exceeded", `must be "alert" or "pause", not %q`, s.OnExceeded)
	case !p.Quarantine && s.OnSuspect != "" && s.OnSuspect != "alert":
		return Plan{}, setting.Errorf("on_suspect", `must be "alert" or "quarantine", not %q`, s.OnSuspect)
	}
	return p, nil
}

// Growth is b(n)/scale after n steps. It is 1 before the first step, and stops rising at the window.
func (p Plan) Growth(n uint64) float64 {
	if p.Window > 0 {
		n = min(n, p.Window)
	}
	return math.Pow(float64(max(n, 1)), p.Exponent)
}

// fade is the part of a charge that is left one step later.
func (p Plan) fade() float64 {
	if p.Window == 0 {
		return 1
	}
	return 1 - 1/float64(p.Window)
}
