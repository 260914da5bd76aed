package mqtt_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/testneed"
	"github.com/robustgd/robustgd/transport"
)

func TestMosquittoTools(t *testing.T) {
	d := start(t, "tls = true", 2, 1)
	a, watcher := d.Enrol("a", transport.RoleClient), d.Enrol("watcher", transport.RoleMonitor)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	must.OK(t, os.WriteFile(ca, []byte(a.CA), 0o600))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	run := func(tool string, creds transport.Credentials, args ...string) string {
		u := address(t, creds)
		login := []string{"-h", u.Hostname(), "-p", u.Port(), "--cafile", ca, "-u", creds.User, "-P", creds.Password}
		output, _ := exec.CommandContext(ctx, tool, append(login, args...)...).CombinedOutput() // the output tells
		return strings.TrimSpace(string(output))
	}
	expect := func(got, want string) {
		t.Helper()
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %s", got, want)
		}
	}
	pub, sub, rr := testneed.Program(t, "mosquitto_pub"), testneed.Program(t, "mosquitto_sub"), testneed.Program(t, "mosquitto_rr")

	for _, args := range [][]string{{"-q", "0"}, {"-q", "1", "-r"}, {"-q", "2", "-V", "31"}} {
		if output := run(pub, a, append(args, "-t", "robustgd/m/grad/a", "-m", "[2, -4]")...); output != "" {
			t.Errorf("%v: %s", args, output)
		}
	}
	expect(run(rr, a, "-V", "311", "-t", "robustgd/m/grad/a", "-e", "robustgd/m/reply/a", "-m", "[2]"), `"code":"wrong_size"`)
	expect(run(rr, a, "-V", "311", "-t", "robustgd/m/get/a", "-e", "robustgd/m/reply/a", "-m", `{"format":"json"}`), `{"round":3,"params":[-3,6]}`)
	expect(run(sub, a, "-t", "robustgd/m/alerts"), "denied")
	expect(strings.ToLower(run(pub, a, "-V", "5", "-t", "robustgd/m/grad/a", "-n")), "protocol version")

	seen := make(chan string, 1)
	go func() { seen <- run(sub, watcher, "-t", "robustgd/m/params/json", "-C", "1") }()
	for len(seen) == 0 {
		run(pub, a, "-t", "robustgd/m/grad/a", "-m", "[0, 0]")
	}
	expect(<-seen, `"params":[-3,6]}`)
}
