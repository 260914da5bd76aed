package ledger

import (
	"cmp"
	"fmt"

	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/evidence"
)

const (
	divergingDoublings = 6
	calmAfter          = 1000 // rounds without a doubling
)

// Growth follows the length of the fleet's gradients. Too large a step makes it double again and again at a steady
// pace; drifting data makes it jump once, or grow ever more slowly, or takes it back to where it began.
type Growth struct {
	Last      [5]float64 `cbor:"last"`  // typical norms, whose median no lone outlier moves
	First     float64    `cbor:"first"` // the first level above 0
	Mark      float64    `cbor:"mark"`  // the level at the last doubling, or the lowest since
	Since     uint64     `cbor:"since"`
	Pace      uint64     `cbor:"pace"` // rounds that the run's first doubling took
	Doublings int        `cbor:"doublings"`
	Alarm     float64    `cbor:"alarm"` // the level at which the alert was raised; 0 while none is active
}

func (l *Ledger) watchGrowth(typical float64) {
	g := &l.state.Growth
	copy(g.Last[:], g.Last[1:])
	g.Last[len(g.Last)-1] = typical
	sorted := g.Last
	level := evidence.Median(sorted[:])

	g.First = cmp.Or(g.First, level)
	g.Since++
	switch {
	case g.Mark == 0 || level < g.Mark/2:
		g.Mark, g.Since, g.Doublings = level, 0, 0
	case level > 2*g.Mark:
		if g.Doublings <= 1 || g.Since > g.Pace+g.Pace/2+1 {
			g.Pace, g.Doublings = g.Since, min(g.Doublings, 1)
		}
		g.Mark, g.Since = level, 0
		g.Doublings++
	}

	switch {
	case g.Alarm == 0 && g.Since == 0 && g.Doublings >= divergingDoublings && level > g.First:
		g.Alarm = level
		l.alerts = append(l.alerts, alert.Alert{
			Event:   alert.Diverging,
			Message: fmt.Sprintf("training diverges: the gradients have doubled in length %d times running, to %.4g", g.Doublings, level),
			Action: "The step is probably too large, unless more clients lie than tolerate allows for. Run " + l.command("pause") +
				", halve optimizer.step (or double optimizer.smoothness) in the config, and reload the daemon. Then run " +
				l.command("rollback") + " with `--to ROUND`, an earlier checkpoint from " + l.command("status") + ", and " + l.command("resume") + ".",
		})
	case g.Alarm > 0 && (level < g.Alarm/4 || g.Since > calmAfter+2*g.Pace):
		g.Alarm, g.Doublings = 0, 0
		l.alerts = append(l.alerts, alert.Alert{
			Event:   alert.DivergenceStopped,
			Message: fmt.Sprintf("the gradients have stopped growing, at a length of %.4g", level),
			Action:  "Check the loss with " + l.command("status") + ": the model may have been harmed meanwhile.",
		})
	}
}
