package evidence

// Test names one kind of evidence. The zero value means that there is none.
type Test string

// The tests, strongest first. A finding names the first that flags its client.
const (
	Burst  Test = "burst"
	Proof  Test = "proof"
	Far    Test = "far"
	Uphill Test = "uphill"
	Twin   Test = "twin"
)

// Reason describes the evidence to an operator.
func (t Test) Reason() string {
	var text string
	switch t {
	case Burst:
		text = "its gradient is many times further out than is usual in this fleet"
	case Proof:
		text = "its gradient is longer than max_gradient"
	case Far:
		text = "its gradients stay far from those of all the others"
	case Uphill:
		text = "its gradients respond to the parameters in the opposite way to the others', as flipped ones do"
	case Twin:
		text = "it sends the same gradients as another client, and may be the one that is copied"
	}
	return string(t) + ": " + text
}

// Finding is what one round shows about one client.
type Finding struct {
	Test     Test
	Gross    bool    // no honest client does this even once
	Norm     float64 // Euclidean length of the gradient
	Distance float64 // from the centre, or from the origin if the round has none
	Twin     string  // with the Twin test: the first name in the client's group, perhaps its own
}
