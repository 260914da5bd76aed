package logs

import (
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/time/rate"
)

// Throttled returns a logger for trouble that clients or the network can repeat without end. After a few lines it
// passes one a minute, with the number left out before it. zap's own sampler would not do: it counts each message
// apart, and these differ in ports and names.
func Throttled(log *zap.Logger) *zap.Logger {
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return throttle{core, rate.NewLimiter(rate.Every(time.Minute), 5), new(atomic.Uint64)}
	}))
}

type throttle struct {
	zapcore.Core
	limiter *rate.Limiter
	omitted *atomic.Uint64
}

func (t throttle) With(fields []zap.Field) zapcore.Core {
	return throttle{t.Core.With(fields), t.limiter, t.omitted}
}

func (t throttle) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !t.limiter.Allow() {
		t.omitted.Add(1)
		return checked
	}
	core := t.Core
	if n := t.omitted.Swap(0); n > 0 {
		core = core.With([]zap.Field{zap.Uint64("omitted", n)})
	}
	return core.Check(entry, checked)
}
