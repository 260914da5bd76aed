package alert

// Active has an entry for each event that begins a lasting state, which is 0 unless the state holds.
// For an event about clients it counts them.
type Active map[Event]int

// Set enters an event that concerns no one client.
func (a Active) Set(e Event, holds bool) {
	if a[e] = 0; holds {
		a[e] = 1
	}
}
