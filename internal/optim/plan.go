package optim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/setting"
)

// Plan is validated [Settings] with every default filled in.
type Plan struct {
	Method
	Name string

	Declared bool // the user has claimed L and Mu of the objective, so error bounds can rest on them
	L, Mu    float64

	Noise  *float64 // nil if undeclared
	Tail   float64
	Radius float64 // 0 is none

	Statistics []Statistic // sorted by offset
}

// Resolve validates the settings and fills in their defaults. Its errors are [setting.Error] values.
func (s Settings) Resolve() (Plan, error) {
	if s.SwitchAt != 0 {
		s.Method = cmp.Or(s.Method, RATMM)
	}
	s.Method = cmp.Or(s.Method, AdvGD)
	i := slices.Index(Methods(), s.Method)
	if i < 0 {
		return Plan{}, setting.Errorf("method", "must be one of %s, not %q", strings.Join(Methods(), ", "), s.Method)
	}
	if err := s.checkKeys(methods[i]); err != nil {
		return Plan{}, err
	}
	method, err := methods[i].resolve(s)
	if err != nil {
		return Plan{}, err
	}
	statistics, err := sortStatistics(s.Statistics)
	if err != nil {
		return Plan{}, err
	}
	return Plan{
		Method: method, Name: s.Method, Declared: s.Smoothness != 0, L: s.Smoothness, Mu: s.Convexity,
		Noise: s.Noise, Tail: setting.Or(s.Tail, DefaultTail), Radius: setting.Or(s.Radius, 0), Statistics: statistics,
	}, nil
}

// NeedsLoss reports whether every gradient must come with its client's loss, for [Optimizer.Weigh].
func (p Plan) NeedsLoss() bool {
	_, weighs := p.Method.(Robust)
	return weighs
}

// TunesItself reports whether the method overshoots on purpose now and then, and shrinks its own step.
func (p Plan) TunesItself() bool {
	_, tunes := p.Method.(auto)
	return tunes
}

// Normalises reports whether the method divides each value of the gradient by its root mean square.
func (p Plan) Normalises() bool { return p.Name == Adam || p.TunesItself() }

// Memory returns the bytes that an [Optimizer] holds for a model of size values.
func (p Plan) Memory(size int) int64 {
	blocks := size/blockSize + 1 + len(p.Statistics)
	return 8 * (int64(size) + int64(p.values(size)) + int64(2*min(size, blockSize)+2*blocks+statisticsLength(p.Statistics)))
}

// String names the method with its main coefficients.
func (p Plan) String() string { return p.Name + " " + p.describe() }
