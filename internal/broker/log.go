package broker

import (
	"fmt"
	"strings"

	"go.uber.org/zap"
)

// serverLog passes the server's trouble on to zap. Clients can cause any amount of it, so give it a throttled logger.
type serverLog struct {
	log   *zap.Logger
	fatal chan error // the server reports a failure to start here, not as a result
}

func newServerLog(log *zap.Logger) *serverLog {
	return &serverLog{log: log.With(zap.String("event", "broker")), fatal: make(chan error, 1)}
}

func (l *serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}

func (l *serverLog) Errorf(format string, args ...any) { l.Warnf(format, args...) }

// Warnf shortens the line, which may quote what a client sent.
func (l *serverLog) Warnf(format string, args ...any) {
	l.log.Warn(fmt.Sprintf("%.300s", fmt.Sprintf(format, args...)))
}

// Noticef keeps the one notice that an operator needs.
func (l *serverLog) Noticef(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); strings.Contains(line, "Slow Consumer") {
		l.Warnf("%s", line)
	}
}

func (*serverLog) Debugf(string, ...any) {}
func (*serverLog) Tracef(string, ...any) {}
