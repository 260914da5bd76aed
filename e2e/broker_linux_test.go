package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/testneed"
	"github.com/robustgd/robustgd/transport"
)

// A natsServer runs an existing NATS server on a config file until stop is called.
type natsServer func(t *testing.T, config string) (stop func())

func currentServer(t *testing.T, config string) func() {
	options, err := server.ProcessConfigFile(config)
	must.OK(t, err)
	options.NoSigs = true
	s, err := server.NewServer(options)
	must.OK(t, err)
	s.Start()
	return func() { s.Shutdown(); s.WaitForShutdown() }
}

func installedServer(t *testing.T, config string) func() {
	cmd := exec.Command(testneed.Program(t, "nats-server"), "-c", config)
	must.OK(t, cmd.Start())
	return func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }
}

func TestAnExistingServerWithThePrintedPermissions(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]natsServer{"current": currentServer, "installed": installedServer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address, dir := daemontest.FreeAddress(t), t.TempDir()
			must.OK(t, os.WriteFile(filepath.Join(dir, "password"), []byte("right\r\n"), 0o600))
			d := daemontest.New(t, fmt.Sprintf("nats = {url = 'nats://%s', user = 'robustgd', password_file = '%s/password'}\n", address, dir)+
				"[model.m]\nsize = 1\nclients = 1\noptimizer = {method = 'gd', step = 1}")
			process := d.Spawn()
			d.Await("not_ready")

			users := d.Command("permissions", "--client", "site-a", "--monitor", "ops")
			serve := func(password string) func() {
				config := filepath.Join(dir, "nats.conf")
				filledIn := strings.NewReplacer(
					`# PASSWORD_robustgd: "..."`, "PASSWORD_robustgd: "+password,
					`# PASSWORD_site_a: "..."`, "PASSWORD_site_a: a",
					`# PASSWORD_ops: "..."`, "PASSWORD_ops: o").Replace(users)
				must.OK(t, os.WriteFile(filepath.Join(dir, "users.conf"), []byte(filledIn), 0o600))
				must.OK(t, os.WriteFile(config, fmt.Appendf(nil, "listen: %q\ninclude users.conf\n", address), 0o600))
				return start(t, config)
			}
			awaitLog := func(text string, times int) {
				daemontest.Eventually(t, "the log has "+text, func() bool { return strings.Count(strings.ToLower(d.Log.String()), text) >= times })
			}

			awaitLog("connection refused", 1)
			stop := serve("wrong")
			awaitLog("authorization violation", 1)
			time.Sleep(time.Second) // several retries; left to itself, nats.go gives up at the second refusal
			stop()
			for round := range uint64(2) { // the second time, the broker has gone away and come back
				stop = serve("right")
				awaitLog(`"event":"ready"`, int(round)+1)
				p := daemontest.Dial(t, transport.Credentials{URL: address, User: "site-a", Password: "a"})
				if answer := p.Say("m.grad.site-a", "[1]"); !answer.OK || p.Params("m", "site-a").Round != round+1 {
					t.Fatalf("round %d: %+v", round, answer)
				}
				for _, forbidden := range []string{"robustgd.m.grad.site-b", "robustgd.m.params", "robustgd.m.control"} {
					must.OK(t, p.Publish(forbidden, nil))
					if err := <-p.Errors; !errors.Is(err, nats.ErrPermissionViolation) {
						t.Fatal(err)
					}
				}
				out := filepath.Join(dir, "m.json")
				if text := d.Command("status") + d.Command("alerts") + d.Command("export", "m", "--out", out); strings.Count(text, fmt.Sprint("round ", round+1)) != 2 {
					t.Fatal(text)
				}
				stop()
				awaitLog(`"event":"not_ready"`, int(round)+2)
			}
			must.OK(t, process.End(syscall.SIGTERM))
			if strings.Contains(d.Log.String(), "Permissions Violation") {
				t.Fatal("the daemon needs a permission that was not printed")
			}
		})
	}
}
