// Package robustgd trains a model from gradients that it cannot trust.
//
// An [Engine] takes one closed round of gradients at a time. It combines them with a robust rule (package aggregate),
// takes a step (package optim), and keeps account of the corruption that it sees and of who sent it.
// A [Gateway] does the same up to the step, and passes its aggregate to an upstream instead.
// The daemon, the demo and the simulator all run this same code. It has no socket, file, clock or global state,
// so the caller's duties are:
//
//  1. Publish [Engine.Params] as round [Engine.Round], and collect the answers.
//  2. Pass them to [Engine.Step].
//  3. Store [Engine.State] with the alerts of [Engine.TakeAlerts], and only then go back to 1.
//
// The result depends on which gradients a round holds and never on their order. An engine that is stopped and
// restored goes on to the same bits as one that never stopped.
package robustgd
