package evidence

import "cmp"

// Test names one kind of evidence. The zero value means that there is none.
type Test string

// The tests, in the order that they run. A finding names the first that flags its client.
const (
	Group    Test = "group"
	Burst    Test = "burst"
	Proof    Test = "proof"
	Far      Test = "far"
	Stuck    Test = "stuck"
	Frozen   Test = "frozen"
	Restless Test = "restless"
	Turn     Test = "turn"
	Uphill   Test = "uphill"
	Contrary Test = "contrary"
	Echo     Test = "echo"
	Twin     Test = "twin"
)

var reasons = map[Test]string{
	Group:    "gradients grew many times longer on more clients at once than tolerate allows for, as after a bad update",
	Burst:    "gradients many times further from the others than is usual in this fleet",
	Proof:    "gradients longer than max_gradient",
	Far:      "gradients that stay far from those of all the others",
	Stuck:    "one gradient over and over, while the others' change",
	Frozen:   "gradients that have lost their noise, as if the data no longer changed",
	Restless: "gradients far noisier than before, and than the others'",
	Turn:     "gradients that reversed from one round to the next, while the others' did not",
	Uphill:   "gradients that respond to the parameters in the opposite way to the others', as flipped ones do",
	Contrary: "a loss that rises as the others' falls, in a fleet that otherwise agrees, as with wrong labels or data that nobody else has",
	Echo:     "gradients that mirror the others' noise, as if made from theirs",
	Twin:     "the same gradients as another client, and not from the sender's own data",
}

// Reason describes the evidence to an operator, after the test's name. It suits one client or several.
func (t Test) Reason() string { return string(t) + ": " + reasons[t] }

// Finding is what one round shows about one client.
type Finding struct {
	Test      Test
	Firm      bool    // enough by itself to name the client: it is gross, or has built up over rounds
	Doubtful  bool    // too little to flag the client, but too much to count in its favour
	Identical bool    // it has begun to send the same as another client, and nothing shows which is the copy
	Norm      float64 // Euclidean length of the gradient
	Distance  float64 // from the centre, or from the origin if the round has none
}

func (f *Finding) flag(test Test, firm bool) {
	f.Test, f.Firm = cmp.Or(f.Test, test), f.Firm || firm
}
