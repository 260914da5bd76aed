package ledger

import (
	"fmt"
	"slices"

	"github.com/robustgd/robustgd/robustgd/alert"
)

// Gather appends an alert to those that have yet to go out. One that releases or clears a client joins one of
// the last two if that says the same of others, so that an operator who releases many at once raises few.
func Gather(pending []alert.Alert, a alert.Alert) []alert.Alert {
	if a.Event != alert.ClientReleased && a.Event != alert.ClientCleared {
		return append(pending, a)
	}
	for i := max(len(pending)-2, 0); i < len(pending); i++ {
		earlier := &pending[i]
		if earlier.Event != a.Event || earlier.Reason != a.Reason || earlier.Round != a.Round || len(earlier.Clients) == alert.MaxNamed {
			continue
		}
		clients := slices.Clone(earlier.Clients)
		if earlier.Client != "" {
			clients, earlier.Client = []string{earlier.Client}, ""
		}
		earlier.Message = fmt.Sprintf("%s %s: %s", nameClients(earlier, append(clients, a.Client)), wordings[a.Event].state, a.Reason)
		return pending
	}
	return append(pending, a)
}
