package evidence

import "cmp"

// Test names one kind of evidence. The zero value means that there is none.
type Test string

// The tests, in the order that they run. A finding names the first that flags its client.
const (
	Burst    Test = "burst"
	Proof    Test = "proof"
	Far      Test = "far"
	Stuck    Test = "stuck"
	Restless Test = "restless"
	Turn     Test = "turn"
	Uphill   Test = "uphill"
	Contrary Test = "contrary"
	Echo     Test = "echo"
	Static   Test = "static"
	Lean     Test = "lean"
	Twin     Test = "twin"
)

// Reason describes the evidence to an operator, after the test's name.
func (t Test) Reason() string {
	return string(t) + ": " + map[Test]string{
		Burst:    "its gradient is many times further out than is usual in this fleet",
		Proof:    "its gradient is longer than max_gradient",
		Far:      "its gradients stay far from those of all the others",
		Stuck:    "it repeats one gradient while the others' change",
		Restless: "its gradients have become far noisier than they were, and than the others'",
		Turn:     "its gradient has reversed from one round to the next, and the others' have not",
		Uphill:   "its gradients respond to the parameters in the opposite way to the others', as flipped ones do",
		Contrary: "the others agree closely and their progress raises its loss, as with wrong labels",
		Echo:     "its gradients mirror the others' noise, as if it saw theirs",
		Static:   "its gradients look like white noise, unlike those of the others",
		Lean:     "it follows the others' noise, with all its values pushed to one side",
		Twin:     "it sends the same gradients as another client, and may be the one that is copied",
	}[t]
}

// Finding is what one round shows about one client.
type Finding struct {
	Test     Test
	Firm     bool    // enough by itself to name the client: it is gross, or has built up over rounds
	Doubtful bool    // too little to flag the client, but too much to count in its favour
	Original bool    // it stands for a group of twins, one of whom may be honest
	Norm     float64 // Euclidean length of the gradient
	Distance float64 // from the centre, or from the origin if the round has none
}

func (f *Finding) flag(test Test, firm bool) {
	f.Test, f.Firm = cmp.Or(f.Test, test), f.Firm || firm
}
