package robustgd

import (
	"errors"
	"math"
	"reflect"
	"slices"

	"github.com/robustgd/robustgd/internal/limits"
	"github.com/robustgd/robustgd/internal/names"
	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/robustgd/aggregate"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

// Limits of one model.
const (
	MaxSize    = limits.MaxValues // values
	MaxClients = 4096             // gradients in a round
)

// fewestMixed keeps a gateway from passing on a lone device's gradient as it came.
const fewestMixed = 2

// Budget is the [model.NAME.budget] table: how much corruption is expected, and what to do about more.
type Budget = ledger.Settings

// Settings describe one model. Size, Clients and the optimizer's step (or its smoothness and convexity) are
// required; the rest have defaults.
type Settings struct {
	Name string `toml:"-"` // goes into the commands that alerts suggest
	Seed uint64 `toml:"-"` // of the choices that clients must not foresee; a restored engine keeps its first seed
	// Gateway has Resolve check the settings as those of a [Gateway], which has no optimizer. The constructors set it.
	Gateway bool `toml:"-"`

	Size         int              `toml:"size"`          // values in the model
	Clients      int              `toml:"clients"`       // gradients in a full round, without the reference
	Tolerate     *int             `toml:"tolerate"`      // bad clients to withstand; default a fifth, or 0 below 3 clients
	MinClients   *int             `toml:"min_clients"`   // default half, but at least 2·Tolerate + 1 and the rule's minimum
	Timeout      setting.Duration `toml:"timeout"`       // zero adapts to the fleet
	StallAfter   setting.Duration `toml:"stall_after"`   // zero adapts to the fleet
	MaxStaleness int64            `toml:"max_staleness"` // how many rounds old a gradient may be
	Aggregator   string           `toml:"aggregator"`    // default "auto"
	Before       []string         `toml:"before"`        // stages before a named aggregator
	Reference    string           `toml:"reference"`     // a client trusted to send the true gradient
	MaxGradient  *float64         `toml:"max_gradient"`  // no honest gradient is longer
	Rounds       int64            `toml:"rounds"`        // finish after this many steps; 0 is never

	// Weights are relative, such as numbers of examples, and a client that is not listed gets the smallest.
	Weights map[string]float64 `toml:"weights"`
	// ClaimedWeights takes each gradient's Examples as its weight, unless there are Weights.
	// Claims are capped so that any Tolerate clients hold at most a third.
	ClaimedWeights bool   `toml:"claimed_weights"`
	OnDiverging    string `toml:"on_diverging"` // "recover", the default, "pause" or "alert"
	Compression    string `toml:"compression"`  // "none", the default, "bfloat16" or "4bit"

	Optimizer optim.Settings `toml:"optimizer"`
	Budget    Budget         `toml:"budget"`
}

// Resolve checks the settings and fills in their defaults. Its error is a [setting.Error].
func (s Settings) Resolve() (Plan, error) {
	if err := s.checkRanges(); err != nil {
		return Plan{}, err
	}
	weights, err := s.resolveWeights()
	if err != nil {
		return Plan{}, err
	}
	rule, minClients, err := s.resolveQuorum(weights)
	if err != nil {
		return Plan{}, err
	}
	if rule.Rule == autoRule && rule.Tolerate > 0 {
		weights = weights.guarded(s.Clients, rule.Tolerate)
	}
	optimizer, err := s.resolveOptimizer(rule)
	if err != nil {
		return Plan{}, err
	}
	if optimizer.NeedsLoss() {
		if rule, err = weighedRule(rule); err != nil {
			return Plan{}, err
		}
	}
	for _, statistic := range optimizer.Statistics {
		if statistic.Offset+statistic.Length > s.Size {
			return Plan{}, setting.Errorf("optimizer.statistics", "reach beyond the model's %d values", s.Size)
		}
	}
	onDiverging, err := s.resolveOnDiverging()
	if err != nil {
		return Plan{}, err
	}
	compression, err := s.resolveCompression()
	if err != nil {
		return Plan{}, err
	}
	budget, err := s.Budget.Resolve()
	if err != nil {
		return Plan{}, setting.In("budget", err)
	}
	if budget.Quarantine && rule.Tolerate == 0 {
		return Plan{}, setting.Errorf("budget.on_suspect", `cannot be "quarantine" with tolerate = 0: at most tolerate clients are ever quarantined`)
	}
	return Plan{
		Round: round.Settings{
			Model:        s.Name,
			Size:         s.Size,
			Clients:      s.Clients,
			Tolerate:     rule.Tolerate,
			MinClients:   minClients,
			Spare:        s.spare(rule, minClients),
			MaxStaleness: uint64(s.MaxStaleness),
			Reference:    s.Reference,
			NeedsLoss:    optimizer.NeedsLoss(),
			Timeout:      s.Timeout.Duration,
			StallAfter:   s.StallAfter.Duration,
		},
		Aggregate:   rule,
		Optimizer:   optimizer,
		Budget:      budget,
		MaxGradient: setting.Or(s.MaxGradient, 0),
		Rounds:      uint64(s.Rounds),
		OnDiverging: onDiverging,
		Compression: compression,
		Gateway:     s.Gateway,
		weighting:   weights,
	}, nil
}

func (s Settings) checkRanges() error {
	const nameRule = "must be " + names.Rule + ", not %q"
	switch {
	case s.Name != "" && !names.Valid(s.Name):
		return setting.Errorf("name", nameRule, s.Name)
	case s.Size < 1 || s.Size > MaxSize:
		return setting.Errorf("size", "must be the number of values in the model, from 1 to %d, not %d", MaxSize, s.Size)
	case s.Clients < 1 || s.Clients > MaxClients:
		return setting.Errorf("clients", "must be the number of gradients in a full round, from 1 to %d, not %d", MaxClients, s.Clients)
	case s.Timeout.Duration < 0:
		return setting.Errorf("timeout", "must not be negative, as %v is", s.Timeout)
	case s.StallAfter.Duration < 0:
		return setting.Errorf("stall_after", "must not be negative, as %v is", s.StallAfter)
	case s.MaxStaleness < 0:
		return setting.Errorf("max_staleness", "must be a number of rounds, 0 or more, not %d", s.MaxStaleness)
	case s.Reference != "" && !names.Valid(s.Reference):
		return setting.Errorf("reference", nameRule, s.Reference)
	case s.MaxGradient != nil && !(*s.MaxGradient > 0 && *s.MaxGradient <= math.MaxFloat64):
		return setting.Errorf("max_gradient", "must be a finite length above 0, not %v", *s.MaxGradient)
	case s.Rounds < 0:
		return setting.Errorf("rounds", "must be a number of steps, or 0 to train for ever, not %d", s.Rounds)
	}
	return nil
}

// resolveQuorum returns the aggregation rule and the fewest gradients with which a round may close.
func (s Settings) resolveQuorum(weights weighting) (rule aggregate.Settings, minClients int, err error) {
	f := max(1, s.Clients/5)
	if s.Clients < 3 {
		f = 0
	}
	f = setting.Or(s.Tolerate, f)
	if f < 0 || f >= s.Clients {
		return rule, 0, setting.Errorf("tolerate", "must be from 0 to fewer than clients (%d), not %d", s.Clients, f)
	}
	rule = aggregate.Settings{Rule: s.Aggregator, Before: s.Before, Tolerate: f, Size: s.Size, MaxInputs: s.Clients, Weighted: !weights.equal(), Seed: s.Seed}
	if rule.Rule == "" {
		rule.Rule = autoRule
	}
	least, err := rule.Minimum()
	if refusal, ok := errors.AsType[*setting.Error](err); ok && refusal.Key == "weights" && weights.claimed {
		refusal.Key = "claimed_weights"
	}
	if err == nil {
		least, err = s.mixEnough(least)
	}
	switch {
	case err != nil:
		return rule, 0, err
	case rule.NeedsReference() && s.Reference == "":
		return rule, 0, setting.Errorf("aggregator", "%q needs a reference: name the client whose gradient is trusted", rule.Rule)
	case 2*f+1 > s.Clients && !rule.NeedsReference():
		return rule, 0, setting.Errorf("tolerate", "of %d needs an honest majority, so at least %d clients, and clients is %d", f, 2*f+1, s.Clients)
	case least > s.Clients:
		return rule, 0, setting.Errorf("aggregator", "%q needs at least %d clients to tolerate %d, and clients is %d: add clients, lower tolerate or choose another rule",
			describeRule(rule), least, f, s.Clients)
	}
	minClients = setting.Or(s.MinClients, min(s.Clients, max((s.Clients+1)/2, 2*f+1, least)))
	switch {
	case minClients > s.Clients:
		return rule, 0, setting.Errorf("min_clients", "must be at most clients (%d), not %d", s.Clients, minClients)
	case minClients < least:
		return rule, 0, setting.Errorf("min_clients", "must be at least %d for %q with tolerate = %d, not %d", least, describeRule(rule), f, minClients)
	}
	return rule, minClients, nil
}

// spare returns how many of the default min_clients a round can do without, if it knows them to be faulty.
// Only auto and the mean can run with fewer gradients than tolerate asks for.
func (s Settings) spare(rule aggregate.Settings, minClients int) int {
	if s.MinClients != nil || len(rule.Before) > 0 || rule.Rule != autoRule && rule.Rule != meanRule {
		return 0
	}
	return max(0, min(rule.Tolerate, minClients-max((s.Clients+1)/2, fewestMixed)))
}

// resolveOptimizer gives a gateway a plan that never moves.
func (s Settings) resolveOptimizer(rule aggregate.Settings) (optim.Plan, error) {
	const upstreams = "has no effect on a gateway, since the upstream %s: remove it"
	switch {
	case !s.Gateway:
		s.Optimizer.Clients = s.Clients
		plan, err := s.Optimizer.Resolve()
		if err != nil {
			return plan, setting.In("optimizer", err)
		}
		return plan, nil
	case !reflect.ValueOf(s.Optimizer).IsZero():
		return optim.Plan{}, setting.Errorf("optimizer", upstreams, "takes the steps")
	case s.Rounds > 0:
		return optim.Plan{}, setting.Errorf("rounds", upstreams, "decides when training ends")
	case rule.Rule == "krum" && !slices.Contains(rule.Before, "nnm"):
		return optim.Plan{}, setting.Errorf("aggregator", `"krum" picks one device's gradient, which would leave the gateway as it came: add before = ["nnm"], or choose another rule`)
	}
	return optim.Plan{Method: optim.Constant{}}, nil
}

// mixEnough raises a gateway's fewest gradients from the rule's own.
func (s Settings) mixEnough(least int) (int, error) {
	const why = "must be at least %d on a gateway, or a device's gradient would leave it as it came"
	switch {
	case !s.Gateway:
		return least, nil
	case s.Clients < fewestMixed:
		return 0, setting.Errorf("clients", why, fewestMixed)
	case setting.Or(s.MinClients, fewestMixed) < fewestMixed:
		return 0, setting.Errorf("min_clients", why, fewestMixed)
	}
	return max(least, fewestMixed), nil
}
