package chart

import (
	"fmt"
	"math"
)

// shows keeps clear of the ends of float64, so that an axis has room for its margins.
func (a Axis) shows(v float64) bool { return math.Abs(v) < 1e290 && (!a.Log || v > 1e-290) }

// scale is the range of an axis. On a logarithmic one, low and high are powers of ten.
type scale struct {
	Axis
	low, high float64
}

func newScale(a Axis) *scale { return &scale{a, math.Inf(1), math.Inf(-1)} }

func (s *scale) position(v float64) float64 {
	if s.Log {
		return math.Log10(v)
	}
	return v
}

func (s *scale) include(v float64) {
	s.low, s.high = min(s.low, s.position(v)), max(s.high, s.position(v))
}

// pad gives the range a margin, and a width if its values have none.
func (s *scale) pad() {
	if s.low > s.high {
		s.low, s.high = 0, 1
	}
	width := s.high - s.low
	margin := width / 50
	switch {
	case s.Log && width < 0.3:
		margin = 0.2
	case width <= 1e-5*math.Abs(s.high) || width < 1e-290:
		margin = max(math.Abs(s.high)/10, 1e-9)
	}
	s.low, s.high = s.low-margin, s.high+margin
}

// place returns how far along the axis v lies, from 0 to 1.
func (s *scale) place(v float64) float64 { return (s.position(v) - s.low) / (s.high - s.low) }

type tick struct {
	value float64
	text  string
}

// ticks returns a readable number of round values, on any range.
func (s *scale) ticks() (ticks []tick) {
	add := func(v float64) {
		if at := s.place(v); at >= 0 && at <= 1 {
			ticks = append(ticks, tick{v, fmt.Sprintf("%.6g", v+0)}) // adding 0 turns -0 into 0
		}
	}
	width := s.high - s.low
	if !s.Log {
		step := math.Pow10(int(math.Floor(math.Log10(width / 7))))
		for _, factor := range []float64{2, 2.5, 2} {
			if width/step > 7 {
				step *= factor
			}
		}
		for i := math.Ceil(s.low / step); i*step <= s.high; i++ {
			add(i * step)
		}
		return ticks
	}
	digits, stride := []float64{1}, int(width/9)+1
	switch {
	case width < 1:
		digits = []float64{1, 1.5, 2, 3, 5, 7}
	case width < 2.5:
		digits = []float64{1, 2, 5}
	}
	for power := int(math.Floor(s.low)); float64(power) <= s.high; power++ {
		for _, digit := range digits {
			if power%stride == 0 {
				add(digit * math.Pow10(power))
			}
		}
	}
	return ticks
}
