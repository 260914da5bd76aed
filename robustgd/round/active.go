package round

import "github.com/robustgd/robustgd/robustgd/alert"

// Active counts what each of the collector's lasting alerts holds for now.
func (c *Collector) Active() alert.Active {
	a := alert.Active{alert.ClientLeftOut: len(c.leftOut)}
	a.Set(alert.RoundStalled, c.stalled)
	return a
}
