package ledger

const (
	// An episode that raised no budget alert is over after this many steps without a charge, or after this
	// share of all steps if that is more. A client that lies now and then thus cannot begin one after another.
	quietSteps, quietShare = 100, 100
	// roundingCharge, in budgets, is what float32 alone can put between a reference and an honest mean.
	roundingCharge = 1e-5
)

// Episode is the latest run of charged steps.
type Episode struct {
	Round   uint64 `cbor:"round"` // whose step was charged first
	Last    uint64 `cbor:"last"`  // the count of steps at its latest charge
	Open    bool   `cbor:"open"`
	Alarmed bool   `cbor:"alarmed"` // it raised a budget alert, and so lasts until the budget recovers
}

// Episode returns the round whose step began the latest episode, and false if no step was ever charged.
func (l *Ledger) Episode() (round uint64, ok bool) {
	if e := l.state.Episode; e != nil {
		return e.Round, true
	}
	return 0, false
}

func (l *Ledger) followEpisode(round uint64, charge float64) {
	s := &l.state
	charged := charge > 0 && charge > roundingCharge*l.limit()
	if s.Episode == nil || !s.Episode.Open {
		if !charged {
			return
		}
		s.Episode = &Episode{Round: round, Open: true}
	}
	e := s.Episode
	e.Alarmed = e.Alarmed || s.Raised > 0
	if charged {
		e.Last = s.Steps
	} else if s.Raised == 0 && (e.Alarmed || s.Steps-e.Last >= max(quietSteps, s.Steps/quietShare)) {
		e.Open = false
	}
}

func (l *Ledger) endEpisode() {
	if l.state.Episode != nil {
		l.state.Episode.Open = false
	}
}

// Rewind puts the steps and the charges back to those of an earlier state, whose model is in use again.
// What is known of the clients stays: evidence, suspects and quarantines.
func (l *Ledger) Rewind(to State) {
	s := &l.state
	l.examiner.Rewind(to.Evidence)
	if s.Steps = to.Steps; l.jump != nil {
		l.jump.Skip() // or the last round's error would be charged to the next
	}
	if to.P != s.P || to.Q != s.Q { // its charges are in other units
		l.Reset()
		return
	}
	s.Spent, s.Unseen, s.Exceeded = to.Spent, min(s.Unseen, to.Unseen), to.Exceeded
	if to.Raised > 0 {
		s.Raised = min(s.Raised, to.Raised)
	}
	charged := make(map[string]float64, len(to.Accounts))
	for _, a := range to.Accounts {
		if a != nil {
			charged[a.Client] = a.Spent
		}
	}
	for _, a := range s.Accounts {
		a.Spent = charged[a.Client]
	}
	if l.endEpisode(); to.Episode != nil && to.Episode.Open {
		s.Episode = new(*to.Episode)
	}
	l.watchBudget()
}
