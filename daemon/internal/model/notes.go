package model

import (
	"fmt"
	"math"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/refusal"
)

// summaryInterval is the least time between two lines about progress, or two about refusals.
const summaryInterval = time.Minute

func (m *Model) note(level zapcore.Level, event, message string, fields ...zap.Field) {
	m.out.Log = append(m.out.Log, Note{level, event, message, fields})
}

func (m *Model) noteWaiting(p round.Progress) {
	m.note(zap.InfoLevel, "waiting", fmt.Sprintf("round %d has %d of %d gradients", m.shown.round, p.Have, p.Need),
		zap.Uint64("round", m.shown.round), zap.Int("have", p.Have), zap.Int("need", p.Need))
}

// noteProgress reports the first step and the last, and the others now and then.
func (m *Model) noteProgress(now time.Duration) {
	if now < m.nextProgressAt && !m.learner.Finished() {
		return
	}
	m.nextProgressAt = now + summaryInterval
	s := m.learner.Vitals()
	event, message := "progress", fmt.Sprintf("round %d is open", s.Round)
	if m.learner.Finished() {
		event, message = "finished", fmt.Sprintf("training finished after %d steps", s.Steps)
	}
	m.note(zap.InfoLevel, event, message, zap.Uint64("round", s.Round), zap.Uint64("steps", s.Steps),
		number("loss", s.Loss), number("gradient_norm", s.GradientNorm), number("spent", s.Spent), number("budget", s.Budget))
}

// number writes null where zap would write the string "NaN".
func number(key string, v float64) zap.Field {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return zap.Float64p(key, nil)
	}
	return zap.Float64(key, v)
}

// refusalLog counts refusals, and keeps one to quote.
type refusalLog struct {
	counts     map[refusal.Code]uint64
	total      uint64
	client     string
	example    *refusal.Error
	quietUntil time.Duration
}

func (r *refusalLog) add(client string, why *refusal.Error) {
	if r.counts == nil {
		r.counts = map[refusal.Code]uint64{}
	}
	r.counts[why.Code]++
	r.total++
	if r.example == nil || (why.Code.Invalid() && !r.example.Code.Invalid()) {
		r.client, r.example = client, why
	}
}

func (r *refusalLog) due() time.Duration {
	if r.total == 0 {
		return round.Never
	}
	return r.quietUntil
}

// SummariseRefusals logs those since the last summary. [Model.Tick] does so now and then; call it before a stop.
func (m *Model) SummariseRefusals(now time.Duration) {
	r := m.refusals
	if r.total == 0 {
		return
	}
	m.refusals = refusalLog{quietUntil: now + summaryInterval}
	level := zap.InfoLevel
	if r.example.Code.Invalid() {
		level = zap.WarnLevel
	}
	m.note(level, "refused", fmt.Sprintf("refused messages: %d, such as one from %s (%v)", r.total, r.client, r.example), zap.Any("codes", r.counts))
}
