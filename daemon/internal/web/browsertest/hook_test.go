package browsertest

import (
	"testing"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
)

func TestAFailingHookIsTrouble(t *testing.T) {
	b, hook := newBrowser(t), daemontest.NewHook(t)
	hook.Set(daemontest.Failing)
	d := daemontest.Start(t, "notify.url = '"+hook.URL+"'"+settings)
	operator := d.Admin()
	defer operator.Close()
	if _, err := operator.Control(t.Context(), "anomalies", admin.ControlRequest{Action: admin.Pause}); err != nil {
		t.Fatal(err)
	}
	b.open(d.Await("ready")["http"].(string) + "/#anomalies")
	b.await("#verdict", "1 waiting: it answered 503")
}
