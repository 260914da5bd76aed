package guard

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// Level brackets a mean of some figure over the honest clients in one round: of all but the largest few, if there may be
// liars. They cannot raise Low above that mean or lower High below it,
// so a Low that exceeds an earlier High proves a rise. The zero Level is unknown.
type Level struct {
	Low  float64 `cbor:"low"`
	High float64 `cbor:"high"`
}

// levelOf sorts values, of which at most liars are lies.
func levelOf(values []float64, liars int) Level {
	if len(values) <= liars {
		return Level{}
	}
	slices.Sort(values)
	width := max(1, len(values)-2*liars)
	return Level{Low: stat.Mean(values[:width], nil), High: stat.Mean(values[liars:liars+width], nil)}
}

func (l Level) known() bool { return l.High > 0 }

// Signal follows the usual level of the loss, or of the gradients' squared length.
type Signal struct {
	First  float64 `cbor:"first"` // or the highest level that the data has since been found to have
	Last   Level   `cbor:"last"`
	Smooth float64 `cbor:"smooth"` // a running mean of the calm rounds
	Best   float64 `cbor:"best"`   // the least of that mean, rising slowly so that it follows a slow change
	Jitter float64 `cbor:"jitter"` // the mean fall of the logarithm between calm rounds
	Peak   float64 `cbor:"peak"`   // the highest Low since the last calm round
	Falls  float64 `cbor:"falls"`  // how many that mean has seen
}

// rise returns how many times the usual level l is. That is never taken to be below floor times the first.
func (s *Signal) rise(l Level, floor float64) float64 {
	if s.Best == 0 {
		return 0
	}
	return l.Low / max(s.Best, floor*s.First)
}

// exceeds reports whether l has risen by the given factor, and by more than the signal's noise explains.
func (s *Signal) exceeds(l Level, floor, factor float64) bool {
	return s.rise(l, floor) > max(factor, math.Exp(3*s.Jitter))
}

// clearRise returns the part of l's rise that the signal's noise does not explain.
func (s *Signal) clearRise(l Level) float64 { return s.rise(l, leastShare) / math.Exp(2*s.Jitter) }

// within reports whether l is no worse than the best, but for the given factor and noise.
func (s *Signal) within(l Level, factor float64) bool {
	return l.High <= factor*math.Exp(s.Jitter/2)*s.Best || s.Best == 0
}

// recovers reports whether l has fallen well below the peak, as it does after a burst of bad data.
func (s *Signal) recovers(l Level) bool { return l.Low < s.Peak/2 }

func (s *Signal) grows(l Level) bool { return s.Last.known() && l.Low > 1.02*s.Last.Low }

// follow adds a calm round. Best rises by at most the factor creep.
func (s *Signal) follow(l Level, creep float64) {
	if !l.known() {
		return
	}
	if s.Best == 0 {
		s.accept(l)
	} else if l.High < s.Last.High { // noise falls as often as it rises, and divergence does not
		s.Falls++
		s.Jitter += max(0.05, 1/(s.Falls+1)) * (min(3, math.Log(s.Last.High/l.High)) - s.Jitter)
	}
	s.Smooth += 0.1 * (l.High - s.Smooth)
	s.Best = min(creep*s.Best, s.Smooth)
}

// accept makes l the usual level, because the data has changed.
func (s *Signal) accept(l Level) {
	if l.known() {
		s.First, s.Smooth, s.Best, s.Last = max(s.First, l.High), l.High, l.High, l
	}
}

// Trend tells a level that has settled from one that keeps growing, however slowly, by its mean in successive windows.
type Trend struct {
	Rounds  int     `cbor:"rounds"`  // of the present window
	Sum     float64 `cbor:"sum"`     // of their logarithms
	Earlier float64 `cbor:"earlier"` // the geometric mean of the last whole window
	Steady  bool    `cbor:"steady"`  // that was no higher than the one before it
}

func (t *Trend) add(l Level) {
	if !l.known() {
		return
	}
	t.Sum += math.Log(l.High)
	t.Rounds++
	if t.Rounds == settleRounds {
		mean := math.Exp(t.Sum / settleRounds)
		*t = Trend{Earlier: mean, Steady: mean <= 1.01*t.Earlier}
	}
}
