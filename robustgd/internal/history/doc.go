// Package history remembers each client's past gradients, and judges from them how far it is to be trusted.
//
// The default rule and the evidence tests both read it, so a client is judged once. It works on sketches, which are
// short and secret, so its size and time do not grow with the model. docs/defences.md describes the judgement.
package history
