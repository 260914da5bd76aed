package daemon

import (
	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/access"
	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/transport"
)

// ConnectionMemory returns how many NATS and MQTT connections the enrolled users can hold, and the most bytes that
// they add to [Memory]. Each has its buffers, its subscriptions, a message that it never finishes, and its copies of
// one broadcast. Both are 0 with an existing server.
func ConnectionMemory(cfg *config.Config, enrolled []transport.Enrolment) (connections int, bytes int64) {
	if cfg.NATS.URL != "" {
		return 0, 0
	}
	const longestNumber = 22 // in JSON
	var broadcast int64
	for _, m := range cfg.Models {
		broadcast = max(broadcast, longestNumber*int64(min(m.Size, transport.MaxJSONValues)))
	}
	each := 2*connectionMemory + broker.MaxPayload + broker.MaxCopies*broadcast
	if cfg.NATS.MQTT != "" { // the gateway holds the message too
		each += broker.MaxPayload
	}
	connections = access.Connections(cfg, enrolled)
	return connections, int64(connections)*each + broker.SubscriptionMemory(connections) + broker.BacklogSlack
}
