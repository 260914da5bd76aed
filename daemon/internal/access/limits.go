package access

import (
	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/transport"
)

func limits(cfg *config.Config) broker.Limits {
	l := broker.Limits{Backlog: Backlog(cfg)}
	for _, m := range cfg.Models {
		l.Clients += m.Clients
	}
	return l
}

// Backlog returns what the embedded broker may queue for all its connections: the downloads of a full round, and a
// full queue for each tolerated client, so that those cannot congest it.
func Backlog(cfg *config.Config) (bytes int64) {
	const window = 2 << 20 // the most that a client should have asked for at once
	for _, m := range cfg.Models {
		rules := m.Plan.Round
		bytes += int64(rules.Clients)*min(4*int64(m.Size), window) + int64(max(rules.Tolerate, 1))*broker.MaxPending*3/4
	}
	return bytes
}

// Connections returns how many connections the embedded broker lets these users and the commands hold.
func Connections(cfg *config.Config, enrolled []transport.Enrolment) int {
	l := limits(cfg)
	if cfg.NATS.Anonymous {
		return l.AnonymousConnections()
	}
	connections := l.Connections(transport.RoleAdmin)
	for _, e := range enrolled {
		connections += l.Connections(e.Role)
	}
	return connections
}
