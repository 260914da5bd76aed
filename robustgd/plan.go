package robustgd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/robustgd/aggregate"
	"github.com/robustgd/robustgd/robustgd/internal/guard"
	"github.com/robustgd/robustgd/robustgd/internal/history"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

const (
	autoRule = "auto"
	meanRule = "mean"
)

// Plan is what valid [Settings] come to, with every default filled in.
type Plan struct {
	Round       round.Settings
	Aggregate   aggregate.Settings
	Optimizer   optim.Plan
	Budget      ledger.Plan
	MaxGradient float64 // 0 if gradients are not clipped
	Rounds      uint64  // 0 if training never finishes
	OnDiverging string
	Compression string // "" for none
	Gateway     bool   // Optimizer is then zero

	weighting weighting
}

// centreRule is the rule that finds the fleet's robust centre, which evidence is measured from.
// It is needed apart only where the applied rule is another.
func (p Plan) centreRule() (rule aggregate.Settings, needed bool) {
	rule = p.Aggregate
	rule.Rule, rule.Before = autoRule, nil
	return rule, p.Aggregate.Rule != autoRule && rule.Tolerate > 0 && rule.MaxInputs > 2*rule.Tolerate
}

func (p Plan) historySettings(seed uint64) history.Settings {
	r := p.Round
	return history.Settings{Size: r.Size, Clients: r.Clients, Tolerate: r.Tolerate, MaxStaleness: r.MaxStaleness, Seed: seed, Probations: p.Aggregate.Rule == autoRule}
}

// ledgerModel is the part of the plan that the ledger judges by.
func (p Plan) ledgerModel(seed uint64) ledger.Model {
	m := ledger.Model{History: p.historySettings(seed), Round: p.Round, Budget: p.Budget, MaxGradient: p.MaxGradient, Noise: p.Optimizer.Noise}
	if p.Optimizer.Declared {
		m.Smoothness = p.Optimizer.L
	}
	return m
}

// Memory is the most bytes that an engine holds, apart from the gradients that it is given.
func (p Plan) Memory() int64 {
	const perClient = 192 // bytes of figures about a round's gradient
	size := int64(p.Round.Size)
	bytes := p.Aggregate.Memory() + p.Optimizer.Memory(p.Round.Size) + (8+4)*size // the applied gradient, the parameters
	bytes += p.ledgerModel(0).Memory() + p.historySettings(0).Memory() + perClient*int64(p.Round.Clients)
	if rule, needed := p.centreRule(); needed {
		if bytes += rule.Memory(); p.Budget.Q != 2 {
			bytes += 8 * size
		}
	}
	if p.Gateway {
		bytes += 4 * size
	} else {
		bytes += guard.Memory(p.Round.Size, p.Round.Clients)
	}
	bytes += p.DifferenceSize()
	if p.MaxGradient > 0 {
		bytes += 4 * size * int64(p.Round.Clients)
	}
	return bytes
}

// Protection says in a sentence or two what this model withstands.
func (p Plan) Protection() string {
	rule, f := describeRule(p.Aggregate), p.Round.Tolerate
	var text string
	switch {
	case p.Round.NeedsLoss:
		text = "No protection: sapd serves the clients with the highest loss, so one that claims a high loss gains weight."
	case p.Aggregate.NeedsReference():
		text = fmt.Sprintf("%s withstands any number of bad clients, as long as the reference %s is honest.", rule, p.Round.Reference)
	case rule == autoRule && f == 0:
		text = "Little protection: with tolerate = 0, a gradient is only clipped to four times the recent median length, so one bad client can still steer the model."
	case rule == meanRule:
		text = "No protection: the mean follows any one bad client. Corruption is reported, not removed."
	case p.Aggregate.Rule == meanRule:
		text = fmt.Sprintf("Partial protection: %s damps up to %d of %d clients, but the mean that follows has no guarantee.", rule, f, p.Round.Clients)
	case f == 0:
		text = fmt.Sprintf("No protection is promised: %s runs with tolerate = 0.", rule)
	default:
		text = fmt.Sprintf("%s withstands %d bad of %d clients, whatever they send.", rule, f, p.Round.Clients)
		text += p.weighting.caveat(p.Round.Clients, f)
	}
	if p.MaxGradient > 0 {
		text += fmt.Sprintf(" Gradients longer than %g are clipped.", p.MaxGradient)
	}
	return text
}

// describeRule names a rule with its stages, as in "nnm + krum".
func describeRule(rule aggregate.Settings) string {
	return strings.Join(slices.Concat(rule.Before, []string{rule.Rule}), " + ")
}
