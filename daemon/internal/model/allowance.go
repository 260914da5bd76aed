package model

import (
	"maps"
	"time"

	"github.com/robustgd/robustgd/internal/round"
)

const (
	// messageCost is what a message counts for beside its bytes.
	messageCost = 256

	spareBytes     = 32 << 20 // that a client may use beyond what its rounds need,
	spareRate      = 8 << 20  // and the bytes a second at which it earns them back
	modelsPerRound = 3        // one down, one up, and one to spare
	modelsInBurst  = 6
)

// allowance limits the work that one client can cause. Each round pays for the client's part in it, so
// an honest one never meets the limit, however fast the rounds or large the model.
type allowance struct {
	perRound, limit float64

	rounds  float64
	paidTo  map[string]float64 // the credit, on the scale of earned, at which each client is square again
	sweepAt int
}

type standing int

const (
	inCredit  standing = iota
	overdrawn          // its messages are refused unread
	ignored            // it went on even so, and is not answered
)

func newAllowance(size int) allowance {
	model := 4*float64(size) + 4*messageCost
	return allowance{perRound: modelsPerRound * model, limit: spareBytes + modelsInBurst*model, paidTo: map[string]float64{}}
}

// earned is the credit that every client has been given since the start.
func (a *allowance) earned(now time.Duration) float64 {
	return now.Seconds()*spareRate + a.rounds*a.perRound
}

func (a *allowance) roundOpened() { a.rounds++ }

func (a *allowance) standing(client string, now time.Duration) standing {
	switch over := a.paidTo[client] - a.earned(now) - a.limit; {
	case over > spareRate:
		return ignored
	case over > 0:
		return overdrawn
	default:
		return inCredit
	}
}

func (a *allowance) charge(client string, bytes int, now time.Duration) {
	earned := a.earned(now)
	if len(a.paidTo) > a.sweepAt {
		// Under ever-new names, those who owe least are forgotten first.
		for owed := 0.0; owed == 0 || len(a.paidTo) > round.MaxKnownClients/2; owed = 2*owed + messageCost {
			maps.DeleteFunc(a.paidTo, func(_ string, paidTo float64) bool { return paidTo <= earned+owed })
		}
		a.sweepAt = 2*len(a.paidTo) + 1024
	}
	a.paidTo[client] = max(a.paidTo[client], earned) + float64(bytes)
}
