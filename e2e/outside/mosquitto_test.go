package outside

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"regexp"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/testneed"
	"github.com/robustgd/robustgd/transport"
)

// recipe returns the block of the manual that begins with a comment.
func recipe(t *testing.T, comment string) string {
	manual, err := os.ReadFile("../../docs/devices.md")
	must.OK(t, err)
	block := regexp.MustCompile("(?m)^# " + comment + "[^`]*").Find(manual)
	if block == nil {
		t.Fatal("the manual has no block " + comment)
	}
	return string(block)
}

func TestTheManualsBridgeCarriesEachDevicesOwnMessages(t *testing.T) {
	t.Parallel()
	mosquitto, passwd, rr := testneed.Program(t, "mosquitto"), testneed.Program(t, "mosquitto_passwd"), testneed.Program(t, "mosquitto_rr")
	d := daemontest.Start(t, withTLS+model(1))
	relay := d.Enrol("bridge", transport.RoleRelay)

	passwords := writeFile(t, "a:secret\n")
	must.OK(t, exec.Command(passwd, "-U", passwords).Run())
	host, local, err := net.SplitHostPort(daemontest.FreeAddress(t))
	must.OK(t, err)
	self, err := user.Current()
	must.OK(t, err)
	config := fmt.Sprintf("user %s\nlistener %s %s\npassword_file %s\nacl_file %s\n", self.Username, local, host, passwords, writeFile(t, recipe(t, "in its acl_file"))) +
		strings.NewReplacer("gw.lan:8883", "localhost:"+port(t, relay.MQTT), "PASSWORD", relay.Password,
			"/etc/mosquitto/certs/robustgd.pem", writeFile(t, relay.CA)).Replace(recipe(t, "in mosquitto.conf"))

	var log daemontest.Log
	broker := exec.CommandContext(t.Context(), mosquitto, "-v", "-c", writeFile(t, config))
	broker.Stderr = &log
	must.OK(t, broker.Start())
	t.Cleanup(func() {
		_ = broker.Wait() // it was killed
		if t.Failed() {
			t.Log(log.String())
		}
	})
	daemontest.Eventually(t, "the bridge has subscribed", func() bool { return strings.Count(log.String(), "Received SUBACK") >= 3 })

	ask := func(kind, name, body, wait string) string {
		out, _ := exec.Command(rr, "-h", host, "-p", local, "-u", "a", "-P", "secret", "-W", wait, // the output tells
			"-e", "robustgd/m/reply/a", "-t", "robustgd/m/"+kind+"/"+name, "-m", body).CombinedOutput()
		return string(out)
	}
	ask("grad", "b", "[100]", "1")
	if got := ask("grad", "a", "[2]", "60"); !strings.Contains(got, `"ok":true,"round":0`) {
		t.Fatalf("the gradient got %s", got)
	}
	daemontest.Eventually(t, "the round's parameters cross the bridge", func() bool { return strings.Contains(log.String(), "'robustgd/m/params/json'") })
	if got := ask("get", "a", `{"format":"json"}`, "60"); !strings.Contains(got, `{"round":1,"params":[-2]}`) {
		t.Errorf("the parameters are %s", got)
	}
	if connects := strings.Count(log.String(), "sending CONNECT"); connects != 1 || len(d.Log.Events("mqtt")) > 0 {
		t.Errorf("the bridge connected %d times, and the daemon logged %v", connects, d.Log.Events("mqtt"))
	}
}
