package runner

import (
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// clearedBy pairs each lasting event about clients with the one that clears it.
var clearedBy = map[alert.Event]alert.Event{
	alert.ClientSuspect: alert.ClientCleared, alert.ClientQuarantined: alert.ClientReleased, alert.ClientIgnored: alert.ClientCounted,
	alert.ClientLeftOut: alert.ClientIncluded, alert.ClientsSilent: alert.ClientsHeard,
}

// named holds, for each of those events, the clients that alerts have named and not cleared, newest first.
type named map[alert.Event][]string

func (n *named) follow(alerts []store.Alert) {
	if *n == nil {
		*n = named{}
	}
	for _, stored := range alerts {
		for begins, clears := range clearedBy {
			var a alert.Alert
			if stored.Event != begins && stored.Event != clears || json.Unmarshal(stored.JSON, &a) != nil {
				continue
			}
			if a.Client != "" {
				a.Clients = []string{a.Client}
			}
			clients := slices.DeleteFunc(slices.Clone((*n)[begins]), func(name string) bool {
				return begins == alert.ClientsSilent || slices.Contains(a.Clients, name) // each alert of a silence tells all of it
			})
			if a.Event == begins {
				clients = append(a.Clients, clients...)
			}
			(*n)[begins] = clients[:min(len(clients), alert.MaxNamed)]
		}
	}
}

// few returns up to ten names for each event, and none for one that is not active.
func (n named) few(active alert.Active) map[alert.Event][]string {
	few := map[alert.Event][]string{}
	for event := range clearedBy {
		few[event] = n[event][:min(len(n[event]), active[event], 10)]
	}
	return few
}
