package broker

import (
	"fmt"
	"strings"

	"github.com/robustgd/robustgd/transport"
)

// A connection that falls MaxPending behind is cut, and what was queued for it is lost. A fleet that sends a large
// round all at once would do that to a single connection of the daemon's. So the broker rewrites the grad subjects
// of such a model to robustgd.<model>.lane.<n>.<client>, n being a hash of the client's name, and the daemon takes
// each lane on a connection of its own. Every client's frames stay in order.

const lane transport.Kind = "lane"

const maxLanes = 128

// Lanes returns over how many connections to spread a round's gradients. With 1 the subjects stay as they are.
func Lanes(clients, size int) int {
	const bytesInLane = MaxPending / 4 // the hash is uneven, and float64 or JSON take more room
	roundBytes := 4 * int64(clients) * int64(size)
	return int(min((roundBytes+bytesInLane-1)/bytesInLane, int64(clients), maxLanes))
}

// LaneSubject returns the subject on which the gradients of one lane arrive.
func LaneSubject(model string, n int) string {
	return lane.ClientSubject(model, fmt.Sprintf("%d.*", n))
}

func (b *Broker) mapLanes(m Model) error {
	if m.Lanes <= 1 {
		return nil
	}
	to := lane.ClientSubject(m.Name, fmt.Sprintf("{{partition(%d,1)}}.{{wildcard(1)}}", m.Lanes))
	return b.server.GlobalAccount().AddMapping(transport.Grad.ClientSubject(m.Name, "*"), to)
}

// withLanes adds the lanes of each grad subject in a list, since the server checks permissions after it rewrites.
func withLanes(subjects []string) []string {
	for _, subject := range subjects {
		if model, client := transport.Names(subject); strings.HasPrefix(subject, transport.Grad.ClientSubject(model, "")) {
			subjects = append(subjects, lane.ClientSubject(model, "*."+client))
		}
	}
	return subjects
}
