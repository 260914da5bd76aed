// Package fleet simulates a fleet of honest and hostile clients against the real round logic and engine.
//
// [Run] plays one [Scenario] on one [Task], and [Survey] measures over many random ones how often honest fleets raise
// an alarm and how soon attackers are named. The same seed always gives the same result.
//
// Attackers are as strong as the literature makes them: they see every honest gradient of a round before they answer,
// and they answer first.
package fleet
