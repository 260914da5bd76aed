package evidence

import (
	"slices"

	"github.com/robustgd/robustgd/robustgd/internal/history"
	"github.com/robustgd/robustgd/robustgd/internal/rank"
)

const (
	// A gradient is gross at these multiples of the fleet's high norm and of its client's own,
	// or for a client without a past, of the median norm.
	grossForFleet, grossForClient, grossForNewcomer = 4, 2.5, 100

	highFade   = 0.98 // a round
	stillGross = 1.5  // times the fleet's high norm: a member of a group stays one above this
	calmToJoin = 5    // gradients running below that, for it to be let back in
	groupAfter = 3    // rounds, for a group to be named
)

// Membership is a client's part in a group that has gone grossly wrong. It is zero for other clients.
type Membership struct {
	_     struct{} `cbor:",toarray"`
	Gross uint64   // gradients
	Calm  uint64   // gradients since the last of those
}

// screenGroup marks as excluded the samples of a minority that has gone grossly wrong, and is too large for the rule to withstand.
//
// The other tests measure from the rule's result, and by the clients beyond tolerate, and such a group would corrupt both.
// This one runs before the rule, on norms alone, and trusts only the median and the fleet's past.
func (e *Examiner) screenGroup(samples []history.Sample) {
	s, f := &e.state, e.settings.Tolerate
	e.values = e.values[:0]
	for _, sample := range samples {
		e.values = append(e.values, sample.Norm)
	}
	median := rank.Median(e.values)
	high := max(s.HighNorm, median)
	// Hard examples bring back the lengths of early training, and in a small fleet they can meet in one round.
	limit := max(grossForFleet*high, burstReaches*max(s.Peak, median)/float64(f))

	marked := 0
	for i := range samples {
		sample, r := &samples[i], e.screened[i]
		if r.Group.Gross > 0 {
			r.Group.follow(sample.Norm > stillGross*high)
		}
		sample.Excluded = r.Group.Gross > 0 || r.isGross(sample.Norm, limit, median)
		if sample.Excluded {
			marked++
		}
	}

	minority, members, ordinary := 2*marked < len(samples), 0, e.values[:0]
	for i := range samples {
		sample, r := &samples[i], e.screened[i]
		switch {
		case !sample.Excluded || !minority:
			sample.Excluded = false
			r.HighNorm = max(highFade*r.HighNorm, sample.Norm)
			ordinary = append(ordinary, sample.Norm)
		case marked > f || r.Group.Gross > 0:
			r.Group.Gross = max(r.Group.Gross, 1)
			members++
		default: // so few are for the rule and the other tests
			sample.Excluded = false
		}
	}
	e.followHighNorm(ordinary, len(samples), members > 0)
}

func (r *Record) isGross(norm, limit, median float64) bool {
	if limit == 0 { // a fleet of zeros sets no scale
		return false
	}
	if r.HighNorm == 0 {
		return norm > max(limit, grossForNewcomer*median)
	}
	return norm > max(limit, grossForClient*r.HighNorm)
}

func (m *Membership) follow(gross bool) {
	if gross {
		m.Gross, m.Calm = m.Gross+1, 0
	} else if m.Calm++; m.Calm >= calmToJoin {
		*m = Membership{}
	}
}

// followHighNorm takes the ordinary norms of a round of n. While a group is out the level may only fall,
// or the members that have not been found yet would raise it.
func (e *Examiner) followHighNorm(ordinary []float64, n int, groupIsOut bool) {
	s := &e.state
	s.GroupRounds++
	if !groupIsOut {
		s.GroupRounds = 0
	}
	slices.Sort(ordinary)
	high := ordinary[(len(ordinary)*(n-e.settings.Tolerate)-1)/n]
	if groupIsOut && s.HighNorm > 0 {
		high = min(high, s.HighNorm)
	}
	s.HighNorm = max(highFade*s.HighNorm, high)
}

// testGroup makes the finding for an excluded gradient. The members are named in one round, once the group has lasted.
func (e *Examiner) testGroup(r *Record, f *Finding) {
	f.Doubtful = true
	if r.Group.Calm == 0 {
		f.flag(Group, r.Group.Gross > 1 && e.state.GroupRounds >= groupAfter)
	}
}
