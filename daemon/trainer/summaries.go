package trainer

import (
	"fmt"
	"math"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/round"
)

// summaryInterval is the least time between two lines about progress, or two about refusals.
const summaryInterval = time.Minute

// progressLog reports the first step at once, and later ones now and then.
type progressLog struct {
	quietUntil time.Duration
}

func (p *progressLog) note(log *zap.Logger, now time.Duration, engine robustgd.Learner) {
	if now < p.quietUntil && !engine.Finished() {
		return
	}
	p.quietUntil = now + summaryInterval
	s := engine.Status()
	event, message := "progress", fmt.Sprintf("round %d is open", s.Round)
	if engine.Finished() {
		event, message = "finished", fmt.Sprintf("training finished after %d steps", s.Steps)
	}
	log.Info(message, logs.Event(event), zap.Uint64("round", s.Round), zap.Uint64("steps", s.Steps),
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

// take returns what has been counted, and starts afresh.
func (r *refusalLog) take(now time.Duration) refusalLog {
	taken := *r
	*r = refusalLog{quietUntil: now + summaryInterval}
	return taken
}

func (r refusalLog) write(log *zap.Logger) {
	if r.total == 0 {
		return
	}
	level := zap.InfoLevel
	if r.example.Code.Invalid() {
		level = zap.WarnLevel
	}
	log.Log(level, fmt.Sprintf("refused messages: %d, such as one from %s (%v)", r.total, r.client, r.example),
		logs.Event("refused"), zap.Any("codes", r.counts))
}
