// Package round decides which gradients make up a round, and when the round closes.
//
// A [Collector] is a state machine with no socket, goroutine or clock. Time is an argument: any
// monotonic duration since a fixed moment. The caller's duties are:
//
//  1. Call [Collector.Open] when it publishes a round's parameters.
//  2. Pass each arriving [Piece] to [Collector.Offer] and each request for parameters to
//     [Collector.Fetching], and call [Collector.Tick] at [Collector.Deadline].
//  3. Once [Collector.Closed] is true, hold further pieces back, step the engine on
//     [Collector.Gradients], save, and go back to 1.
//
// A Collector is not safe for concurrent use.
package round
