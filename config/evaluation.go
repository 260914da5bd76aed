package config

import (
	"regexp"

	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/transport"
)

// Evaluation is a [model.NAME.evaluation] table. Without one, Metric is empty.
type Evaluation struct {
	Metric   string `toml:"metric"`   // the reported figure that picks the best model
	Best     string `toml:"best"`     // "max" or "min"
	Patience int    `toml:"patience"` // finish after this many scored rounds without a better one; 0 is never
}

// Prefers reports whether a figure is better than another.
func (e Evaluation) Prefers(figure, other float64) bool {
	if e.Best == "min" {
		return figure < other
	}
	return figure > other
}

// These names leave no doubt about which way is better.
var (
	lowIsGood  = regexp.MustCompile(`(?i)(^|[^a-z])(loss|error|r?mse|mae|perplexity)$`)
	highIsGood = regexp.MustCompile(`(?i)(^|[^a-z])(acc|accuracy|auc|f1|precision|recall|r2)$`)
)

func (e Evaluation) resolve(model *place) (Evaluation, error) {
	switch {
	case !model.has("evaluation"):
	case model.has("upstream"):
		return e, setting.Errorf("evaluation", "belongs on the upstream, since a gateway has no model of its own")
	case e.Metric == "":
		return e, setting.Errorf("evaluation.metric", `is missing: name the reported figure that picks the best model, such as "accuracy"`)
	case !transport.ValidMetric(e.Metric):
		return e, setting.Errorf("evaluation.metric", "must be %s", transport.MetricRule)
	case e.Patience < 1 && model.at("evaluation").has("patience"):
		return e, setting.Errorf("evaluation.patience", "must be 1 or more, not %d; leave it out never to finish early", e.Patience)
	case e.Best == "max" || e.Best == "min":
	case e.Best == "" && lowIsGood.MatchString(e.Metric):
		e.Best = "min"
	case e.Best == "" && highIsGood.MatchString(e.Metric):
		e.Best = "max"
	default:
		return e, setting.Errorf("evaluation.best", `must be "max" or "min", whichever is better for %s`, e.Metric)
	}
	return e, nil
}
