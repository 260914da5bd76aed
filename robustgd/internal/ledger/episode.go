package ledger

import "slices"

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

	// Summed over its steps: how far the flagged gradients pulled them, and how far as many honest ones could have.
	Pull     float64 `cbor:"pull"`
	Leeway   float64 `cbor:"leeway"`
	Measured bool    `cbor:"measured"` // the sums cover every charged step
}

// Episode returns the round whose step began the latest episode, and false if no step was ever charged.
func (l *Ledger) Episode() (round uint64, ok bool) {
	if e := l.state.Episode; e != nil {
		return e.Round, true
	}
	return 0, false
}

// extendEpisode adds a charged round to the episode, which it begins if none is open.
func (l *Ledger) extendEpisode(r Round) {
	s := &l.state
	if s.Episode == nil || !s.Episode.Open {
		s.Episode = &Episode{Round: r.Number, Open: true, Measured: true}
	}
	e := s.Episode
	e.Last = s.Steps
	if r.Applied != nil {
		pull, leeway, ok := l.examiner.Pull(r.Round, r.Applied)
		e.Pull, e.Leeway, e.Measured = e.Pull+pull, e.Leeway+leeway, e.Measured && ok
	}
}

// closeQuietEpisode ends the episode once its alert has cleared or, if it raised none, once the charges have long stopped.
func (l *Ledger) closeQuietEpisode(charged bool) {
	s, e := &l.state, l.state.Episode
	if e == nil || !e.Open {
		return
	}
	e.Alarmed = e.Alarmed || s.Raised > 0
	if !charged && s.Raised == 0 && (e.Alarmed || s.Steps-e.Last >= max(quietSteps, s.Steps/quietShare)) {
		e.Open = false
	}
}

// harmed reports whether the latest episode may have harmed the model.
func (l *Ledger) harmed() bool {
	e := l.state.Episode
	return e == nil || !e.Measured || !(e.Pull <= e.Leeway)
}

func (l *Ledger) harmAdvice() string {
	if l.harmed() {
		return "The model may be harmed: these errors were not kept out of its steps. Try it on data that you trust."
	}
	return "The model is not harmed: these gradients moved it no more than honest ones do, so a rollback would only lose what it has learnt."
}

func (l *Ledger) endEpisode() {
	if l.state.Episode != nil {
		l.state.Episode.Open = false
	}
}

// InEpisode reports whether an episode is open.
func (l *Ledger) InEpisode() bool { return l.state.Episode != nil && l.state.Episode.Open }

// Charges returns a copy of the small part of the state that [Ledger.Rewind] needs to undo later charges.
// The evidence then measures its scales afresh.
func (l *Ledger) Charges() State {
	s := l.state
	charges := State{
		P: s.P, Q: s.Q, Steps: s.Steps, Norms: slices.Clone(s.Norms), Measured: s.Measured,
		Spent: s.Spent, Unseen: s.Unseen, Raised: s.Raised, Exceeded: s.Exceeded,
	}
	for _, a := range s.Accounts {
		if a.Spent > 0 {
			charges.Accounts = append(charges.Accounts, &Account{Client: a.Client, Spent: a.Spent})
		}
	}
	if s.Episode != nil {
		charges.Episode = new(*s.Episode)
	}
	return charges
}

// AtStep returns s as of an earlier step, after which training diverged. The rounds since then leave the default
// scale, in which theirs are the longest gradients.
func (s State) AtStep(steps uint64) State {
	s.Steps = steps
	if s.Measured > steps {
		s.Norms, s.Measured = s.Norms[:min(uint64(len(s.Norms)), steps)], steps
	}
	return s
}

// Rewind puts the steps, the charges and the default scale back to those of an earlier state, whose model is in use again.
// What is known of the clients stays: evidence, suspects and quarantines.
func (l *Ledger) Rewind(to State) {
	s := &l.state
	l.examiner.Rewind(to.Evidence)
	s.Steps = to.Steps
	if l.jump != nil {
		l.jump.Skip() // or the last round's error would be charged to the next
	}
	if to.P != s.P || to.Q != s.Q { // its charges are in other units
		l.Reset()
		return
	}
	s.Norms, s.Measured = slices.Clone(to.Norms), to.Measured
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
	l.endEpisode()
	if to.Episode != nil && to.Episode.Open {
		s.Episode = new(*to.Episode)
	}
	l.watchBudget()
}
