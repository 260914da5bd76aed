package httpapi_test

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/testneed"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

var longWait = flag.Bool("long-wait", false, "also wait behind nginx for a round that does not come, which takes 25 s")

// recipe returns the block of docs/http.md in a language.
func recipe(t *testing.T, language string) string {
	page, err := os.ReadFile("../../../docs/http.md")
	must(t, err)
	return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(string(page))[1]
}

func TestTheManualsCurlCommands(t *testing.T) {
	testneed.Program(t, "curl")
	testneed.Program(t, "jq")
	d := start(t, "", 3, 1)
	a := enrol(t, d, "site-a", transport.RoleClient)
	sh := exec.Command("sh", "-ec", strings.ReplaceAll(recipe(t, "sh"), "/v1/global", "/v1/m"))
	sh.Dir = t.TempDir()
	must(t, os.WriteFile(filepath.Join(sh.Dir, "site-a.json"), fmt.Appendf(nil, `{"http": %q, "user": %q, "password": %q}`, a.HTTP, a.User, a.Password), 0o600))
	if out, err := sh.CombinedOutput(); err != nil || string(out) != `{"round":0,"params":[0,0,0]}{"round":1,"params":[-1,2,-5]}` {
		t.Fatalf("%v: %s", err, out)
	}
}

// behindNginx returns the URL of an nginx that has only a location, beside what it needs to run in a folder.
func behindNginx(t *testing.T, daemonURL, location string) string {
	dir, address := t.TempDir(), daemontest.FreeAddress(t)
	config := fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {}
		http { access_log off; client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path proxy; uwsgi_temp_path proxy; scgi_temp_path proxy;
		server { listen %s; %s } }`, address, strings.ReplaceAll(location, "http://127.0.0.1:9642", daemonURL))
	must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600))
	nginx := exec.Command(testneed.Program(t, "nginx"), "-p", dir, "-e", "stderr", "-c", "nginx.conf")
	nginx.Stderr = os.Stderr
	must(t, nginx.Start())
	t.Cleanup(func() {
		_ = nginx.Process.Signal(syscall.SIGTERM)
		_ = nginx.Wait()
	})
	daemontest.Eventually(t, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
	return "http://" + address
}

func TestBehindNginx(t *testing.T) {
	const size, piece = 600_000, 200_000
	d := start(t, "", size, 1)
	a := enrol(t, d, "a", transport.RoleClient)
	direct := a.HTTP

	a.HTTP = behindNginx(t, direct, "location /v1/ { proxy_pass http://127.0.0.1:9642; proxy_set_header Host fl.example.org; }")
	if r := a.do("grad?next", whole(0, size, 1)); r.StatusCode != http.StatusRequestEntityTooLarge {
		t.Fatalf("nginx's default limit gave %d", r.StatusCode)
	}
	a.do("grad?next", frame(0, size, 0, piece, 1)).expect(200, "")
	a.do("grad?next", frame(0, size, piece, 2*piece, 1)).expect(200, "")
	a.do("grad?next", frame(0, size, 2*piece, size, 1)).expectParams(1, -1)
	if *longWait {
		if r := a.do("params?after=1", nil); r.StatusCode != http.StatusNoContent {
			t.Fatalf("the wait ended with %d", r.StatusCode)
		}
	}

	a.HTTP = behindNginx(t, direct, recipe(t, "nginx"))
	next := a.do("grad?next", whole(1, size, 1))
	next.expectParams(2, -2)
	next.body = append(next.body[:1000], a.do("params?round=2", nil, "Range", "bytes=1000-").body...)
	next.expectParams(2, -2)
	a.do("grad", whole(0, size, 1)).expect(409, refusal.Stale)
	if r := a.do("../../metrics", nil); r.StatusCode != http.StatusNotFound {
		t.Errorf("the metrics, which need no credential on loopback, answer %d through nginx", r.StatusCode)
	}
}
