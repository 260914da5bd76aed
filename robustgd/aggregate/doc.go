// Package aggregate combines a round's gradients into one that a few liars cannot steer.
//
// Throughout, n is the number of gradients in a round and f the number of liars to tolerate.
// Gradients are called rows. They come sorted by client name, and a tie goes to the earlier row, so
// the order of arrival never matters. Nor does the number of threads.
//
// Every rule is right over the whole range of float32. A stage rounds the rows that it makes to
// float32, like those it was given; the final average is taken in float64.
//
// An [Aggregator] does not know whose rows it is given, so its auto has no memory of the clients.
// The engine gives [Auto] their standings.
//
// docs/defences.md defines the rules and cites their sources.
package aggregate
