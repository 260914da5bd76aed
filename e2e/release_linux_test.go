package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/transport"
)

func TestReleasingOrRevokingManyRaisesOneAlert(t *testing.T) {
	t.Parallel()
	d := prepare(t, "", "size = 1\nclients = 20\noptimizer.step = 1")
	d.Serve()
	names := strings.Fields("a b c d e f g h")
	for _, name := range names {
		d.Enrol(name, transport.RoleClient)
	}
	relay := daemontest.Dial(t, d.Enrol("front", transport.RoleRelay))
	for range 40 {
		for _, name := range names {
			relay.Ask("m.grad."+name, []byte("[1, 2]"))
		}
		for i := range 20 {
			relay.Say(fmt.Sprint("m.grad.honest", i), fmt.Sprintf("[%d]", i))
		}
		relay.Params("m", "honest0")
	}
	daemontest.Eventually(t, "all are reported", func() bool { return strings.Contains(d.Command("alerts", "--json"), `"h"`) })

	if said := d.Command("client", "release", "a", "b", "c", "d", "honest0"); strings.Count(said, "released") != 4 || !strings.Contains(said, "honest0 was neither") {
		t.Error(said)
	}
	d.Command("client", "revoke", "e", "f", "g", "h")
	history := d.Command("alerts", "--json")
	if strings.Count(history, `"client_cleared"`) != 2 ||
		!strings.Contains(history, "4 clients (a, b, c and 1 more) are no longer suspect: an operator released") ||
		!strings.Contains(history, "4 clients (e, f, g and 1 more) are no longer suspect: an operator revoked") {
		t.Error(history)
	}
}
