package httpapi_test

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/testneed"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

var longWait = flag.Bool("long-wait", false, "also wait behind nginx for a round that does not come, which takes 25 s")

// recipe returns the block of docs/http.md in a language.
func recipe(t *testing.T, language string) string {
	page, err := os.ReadFile("../../../docs/http.md")
	must.OK(t, err)
	return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(string(page))[1]
}

func TestTheManualsCurlCommands(t *testing.T) {
	testneed.Program(t, "curl")
	testneed.Program(t, "jq")
	d := start(t, "", 3, 1)
	a := enrol(t, d, "site-a", transport.RoleClient)
	sh := exec.Command("sh", "-ec", strings.ReplaceAll(recipe(t, "sh"), "/v1/global", "/v1/m"))
	sh.Dir = t.TempDir()
	must.OK(t, os.WriteFile(filepath.Join(sh.Dir, "site-a.json"), fmt.Appendf(nil, `{"http": %q, "user": %q, "password": %q}`, a.HTTP, a.User, a.Password), 0o600))
	if out, err := sh.CombinedOutput(); err != nil || string(out) != `{"round":0,"params":[0,0,0]}{"round":1,"params":[-1,2,-5]}` {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestBehindNginx(t *testing.T) {
	const size, piece = 600_000, 200_000
	d := start(t, "", size, 1)
	a := enrol(t, d, "a", transport.RoleClient)
	direct := a.HTTP

	a.HTTP = daemontest.BehindNginx(t, direct, "location /v1/ { proxy_pass http://127.0.0.1:9642; proxy_set_header Host fl.example.org; }")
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

	a.HTTP = daemontest.BehindNginx(t, direct, recipe(t, "nginx"))
	next := a.do("grad?next", whole(1, size, 1))
	next.expectParams(2, -2)
	next.body = append(next.body[:1000], a.do("params?round=2", nil, "Range", "bytes=1000-").body...)
	next.expectParams(2, -2)
	a.do("grad", whole(0, size, 1)).expect(409, refusal.Stale)
	a.HTTP = daemontest.BehindNginx(t, direct, strings.Replace(recipe(t, "nginx"), "location /v1/", "location /", 1))
	if r := a.do("../../metrics", nil); r.StatusCode != http.StatusUnauthorized {
		t.Errorf("the metrics answer a client with %d through nginx", r.StatusCode)
	}
}
