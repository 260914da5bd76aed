package broker

// Counts returns the open connections, the daemon's own included, and how many have been found too slow since the start.
func (b *Broker) Counts() (connections int, slowConsumers int64) {
	return b.server.NumClients(), b.server.NumSlowConsumers()
}
