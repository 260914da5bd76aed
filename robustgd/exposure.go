package robustgd

import (
	"fmt"
	"math"

	"github.com/robustgd/robustgd/internal/pnorm"
)

// Exposure is the most corruption that can have reached the model, as long as fewer than Limit clients lied.
type Exposure struct {
	Total float64 `cbor:"total"`
	Limit int     `cbor:"limit"`           // 0 before the first step
	Gross uint64  `cbor:"gross,omitempty"` // gradients so wrong that Total supposes their senders to be among those
}

func (x *Exposure) add(r reading, p float64) {
	x.Total = pnorm.Accumulate(x.Total, 1, r.withoutGross, p)
	x.Gross += uint64(r.gross)
	if x.Limit == 0 || r.liars < x.Limit {
		x.Limit = r.liars + 1
	}
}

// exposureUnder returns the part of a state's exposure that carries over to plan: none if the ledger restarts.
func (s State) exposureUnder(plan Plan) Exposure {
	if s.Ledger.P != plan.Budget.P || s.Ledger.Q != plan.Budget.Q {
		return Exposure{}
	}
	return s.Exposure
}

// exposure returns the figure for tolerate liars, or NaN and the reason why there is none.
func (p *pipeline) exposure() (total float64, reason string) {
	x := p.progress.Exposure
	if x.Limit == 0 || p.plan.Round.Tolerate < x.Limit {
		return x.Total, ""
	}
	return math.NaN(), "a round had no more than tolerate gradients, or ran under a lower tolerate; a budget reset starts it again"
}

// assumption says what the total supposes beside the limit, or "".
func (x Exposure) assumption() string {
	if x.Gross == 0 {
		return ""
	}
	return fmt.Sprintf("it supposes that the senders of grossly wrong gradients (%d so far) are among the liars", x.Gross)
}
