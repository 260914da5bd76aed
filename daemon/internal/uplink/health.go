package uplink

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport/client"
)

// health keeps the causes of trouble apart, since each has its own proof of being over. An upstream that answers
// and then refuses the same thing again thus makes one spell of trouble, and not many.
type health struct {
	started time.Time // the moment from which the model counts time
	changed func()

	mu          sync.Mutex
	state       model.Uplink
	unreachable string // until anything answers
	unjoined    string // until the upstream has described a model that fits
	refused     string // until it takes a gradient
	uncounted   string // until it takes one in time
}

func newHealth(started time.Time, changed func()) health {
	const starting = "the upstream has not described its model yet"
	return health{changed: changed, unjoined: starting, state: model.Uplink{Trouble: starting}, started: started}
}

// State may be called from any goroutine.
func (h *health) State() model.Uplink {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state
}

func (h *health) note(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before := h.state
	change()
	if h.state.Trouble = cmp.Or(h.unreachable, h.unjoined, h.refused, h.uncounted); before.Trouble == "" && h.state.Trouble != "" {
		h.state.Since = time.Since(h.started)
	}
	if h.state != before {
		h.changed()
	}
}

func (h *health) observe(condition client.Condition, cause error) {
	h.note(func() {
		switch condition {
		case client.Unreachable:
			h.unreachable = printable(cause)
		case client.Uncounted:
			h.uncounted = printable(cause)
		case client.Paused:
			h.state.Paused = cause != nil
		case client.Quarantined:
			h.state.Admitted, h.state.Quarantined, h.refused = cause == nil, cause != nil, ""
		}
	})
}

func (h *health) noteFailure(err error) {
	h.note(func() {
		h.unreachable, h.uncounted = "", "" // the client that could have cleared them is gone
		if refusal.From(err).Code.Invalid() {
			h.refused = "the upstream refuses the gradient: " + printable(err)
		} else {
			h.unjoined = printable(err)
		}
	})
}

func (h *health) noteJoined() { h.note(func() { h.unjoined = "" }) }

// printable makes one short line of an error, whose words may be the upstream's.
func printable(err error) string {
	if err == nil {
		return ""
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, fmt.Sprintf("%.400s", err))
}
