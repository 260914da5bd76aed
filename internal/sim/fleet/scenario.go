package fleet

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/robustgd"
)

const (
	maxBatch     = 1 << 16
	maxStaleness = 100
	maxBytes     = 8 << 30 // that a simulation may need
)

// Scenario describes a fleet, what it is attacked with, and the model that it trains.
type Scenario struct {
	// Model gets its Size from the task. Its Rounds is required, and counts rounds even if their step is discarded.
	// With a MaxStaleness, each honest gradient is late by a random number of rounds up to that.
	// With a Reference, that client sends the mean of the honest gradients.
	Model robustgd.Settings
	Seed  uint64

	Devices   int     // in the fleet; default Model.Clients
	Partition string  // default Even
	Alpha     float64 // of Dirichlet; default 0.5
	Batch     int     // 0 gives gradients without noise
	Unequal   bool    // the devices' batches run from a quarter of Batch to four times it
	Absence   float64 // the share of time that an honest device is away, in spells of about twenty rounds
	Drift     int     // rounds over which the data changes completely; 0 is never
	Sites     []Site  // one for each device under federated averaging; nil if they send plain gradients

	Attack    string  // one of [Attacks]; default None
	Attackers int     // default: as many as the model tolerates, and at least one
	From      int     // the first round of the attack
	Factor    float64 // the attack's strength; 0 is its default
	Noise     float64 // each attacker adds noise of its own, this many times the honest deviation of each value
}

// resolve checks the scenario and fills in its defaults. Its error is a [setting.Error].
func (s Scenario) resolve(task Task) (Scenario, robustgd.Plan, error) {
	s.Model.Size, s.Model.Seed = task.Size(), s.Seed
	plan, err := s.Model.Resolve()
	if err != nil {
		return s, plan, err
	}
	s.Devices = cmp.Or(s.Devices, s.Model.Clients)
	s.Partition, s.Alpha, s.Attack = cmp.Or(s.Partition, Even), cmp.Or(s.Alpha, 0.5), cmp.Or(s.Attack, None)
	if s.Attack != None {
		s.Attackers = cmp.Or(s.Attackers, max(1, plan.Round.Tolerate))
	}
	vectors := int64(s.Devices+2*s.Model.Clients) + s.Model.MaxStaleness + 4*clusters
	switch {
	case s.Model.Rounds < 1:
		err = setting.Errorf("rounds", "must be at least 1, not %d", s.Model.Rounds)
	case s.Model.MaxStaleness > maxStaleness:
		err = setting.Errorf("max_staleness", "must be at most %d in a simulation, not %d", maxStaleness, s.Model.MaxStaleness)
	case s.Devices < s.Model.Clients || s.Devices > robustgd.MaxClients:
		err = setting.Errorf("devices", "must be from clients (%d) to %d, not %d", s.Model.Clients, robustgd.MaxClients, s.Devices)
	case 4*vectors*int64(s.Model.Size)+2*plan.Memory() > maxBytes:
		err = setting.Errorf("size", "of %d needs more than %d GiB with %d devices", s.Model.Size, maxBytes>>30, s.Devices)
	case !(s.Alpha >= 0.01 && s.Alpha <= 1e6):
		err = setting.Errorf("alpha", "must be from 0.01 to 1e6, not %v", s.Alpha)
	case s.Batch < 0 || s.Batch > maxBatch:
		err = setting.Errorf("batch", "must be from 0 to %d, not %d", maxBatch, s.Batch)
	case !(s.Absence >= 0 && s.Absence <= 0.5):
		err = setting.Errorf("absence", "must be from 0 to 0.5, not %v", s.Absence)
	case s.Sites != nil && len(s.Sites) != s.Devices:
		err = setting.Errorf("sites", "must be one for each of the %d devices, not %d", s.Devices, len(s.Sites))
	case s.Drift < 0:
		err = setting.Errorf("drift", "must be a number of rounds, or 0 for none, not %d", s.Drift)
	case !slices.Contains(Attacks(), s.Attack):
		err = setting.Errorf("attack", "must be one of %s, not %q", strings.Join(Attacks(), ", "), s.Attack)
	case s.Attack == None && s.Attackers != 0:
		err = setting.Errorf("attackers", "needs an attack")
	case s.Attackers < 0 || s.Attackers > s.Model.Clients:
		err = setting.Errorf("attackers", "must be from 1 to clients (%d), not %d", s.Model.Clients, s.Attackers)
	case s.From < 0 || int64(s.From) >= s.Model.Rounds:
		err = setting.Errorf("from", "must be a round from 0 to %d, not %d", s.Model.Rounds-1, s.From)
	case !(math.Abs(s.Factor) <= math.MaxFloat32):
		err = setting.Errorf("factor", "must be finite in float32, not %v", s.Factor)
	case !(s.Noise >= 0 && s.Noise <= math.MaxFloat32):
		err = setting.Errorf("noise", "must be finite and not negative, not %v", s.Noise)
	}
	return s, plan, err
}
