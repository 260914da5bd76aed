package robustgd

import (
	"fmt"
	"math"

	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/robustgd/aggregate"
)

// weighedRule checks that the rule leaves the weighing to SAPD, and returns the mean that takes its weights.
func weighedRule(rule aggregate.Settings) (aggregate.Settings, error) {
	const replaces = `cannot be used with method "sapd", which weighs the gradients itself`
	switch {
	case rule.Tolerate > 0:
		return rule, setting.Errorf("tolerate", `must be 0 with method "sapd", not %d: a client earns weight by claiming a high loss, `+
			"so sapd withstands no liar. Set tolerate = 0 if you trust every client", rule.Tolerate)
	case rule.Rule != autoRule && rule.Rule != meanRule:
		return rule, setting.Errorf("aggregator", "%q %s", rule.Rule, replaces)
	case len(rule.Before) > 0:
		return rule, setting.Errorf("before", replaces)
	case rule.Weighted:
		return rule, setting.Errorf("weights", replaces)
	}
	rule.Rule, rule.Weighted = meanRule, true
	return rule, nil
}

func hasLoss(g Gradient) bool { return math.Abs(float64(g.Loss)) <= math.MaxFloat32 }

func (p *pipeline) checkLosses(gradients []Gradient) error {
	for _, g := range gradients {
		if p.plan.Round.NeedsLoss && !hasLoss(g) {
			return fmt.Errorf("the gradient of client %q has no finite loss, and sapd weighs each client by its loss", g.Client)
		}
	}
	return nil
}

// weigh sets the applied gradient to the sum of rows, each with the weight that SAPD gives its client.
func (e *Engine) weigh(gradients []Gradient, rows [][]float32) {
	e.names, e.losses = e.names[:0], e.losses[:0]
	for _, g := range gradients {
		e.names, e.losses = append(e.names, g.Client), append(e.losses, float64(g.Loss))
	}
	_ = e.applyRule(rows, e.optimizer.Weigh(e.names, e.losses), nil) // a mean of finite rows cannot fail
}
