// Package evidence looks for signs of corruption in a round's gradients.
//
// No test sees the true gradient. Each compares a client with its peers, with its own past, or with something that
// the operator has declared, and is set so that honest fleets pass it even on very uneven data. A finding is therefore
// strong evidence, and the lack of one proves nothing. docs/evidence.md describes the tests and what they miss.
//
// The tests read the sketches and running means of package history, which the default rule reads too, and the norms
// and distances that the rule has measured. Apart from [Jump], none reads a whole gradient.
package evidence
