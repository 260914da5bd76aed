package round

import "time"

// Settings are the rules of a model's rounds, with every default already filled in.
type Settings struct {
	Model        string        // the name that alerts give in their actions
	Size         int           // values in a gradient
	Clients      int           // gradients in a full round, without the reference
	Tolerate     int           // bad clients to withstand
	MinClients   int           // a round with fewer never closes, but for Spare
	Spare        int           // how many of MinClients a round can do without, if it knows them to be faulty
	MaxStaleness uint64        // how many rounds old a gradient may be
	Reference    string        // the trusted client, or empty
	NeedsLoss    bool          // the optimizer cannot use a gradient that comes without a loss
	Timeout      time.Duration // zero adapts to the fleet
	StallAfter   time.Duration // zero adapts to the fleet
}

// Fewest is the least number of gradients with which a round can close.
func (s Settings) Fewest() int { return s.MinClients - s.Spare }
