package cluster_test

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
)

func TestClientsOverHTTPLogInWithTheServersUsersAndFollowTheLeader(t *testing.T) {
	t.Parallel()
	url := startServers(t, 1, "").url()
	toml := configFor(t, "jetstream", url, "[http]\nlisten = '127.0.0.1:0'\n[model.m]\nsize = 1\nclients = 1\naggregator = 'mean'\noptimizer = {method = 'gd', eta = 1}")
	first := daemontest.New(t, toml)
	leader := first.Serve()
	second := daemontest.Start(t, toml)
	post := func(d *daemontest.Daemon, user, password, query string) (int, string) {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, d.Await("ready")["http"].(string)+"/v1/m/grad?next&format=json"+query, strings.NewReader("[1]"))
		must.OK(t, err)
		r.SetBasicAuth(user, password)
		answer, err := http.DefaultClient.Do(r)
		must.OK(t, err)
		defer answer.Body.Close()
		body, err := io.ReadAll(answer.Body)
		must.OK(t, err)
		return answer.StatusCode, string(body)
	}

	own, other := clientNames[0], clientNames[1]
	for _, c := range []struct {
		to                    *daemontest.Daemon
		user, password, query string
		want                  int
	}{
		{first, own, password, "", 200}, {first, own, "wrong", "", 401}, {first, "", "", "&client=" + own, 401},
		{first, own, password, "&client=" + other, 403}, {first, "witness", password, "", 403}, {second, own, password, "", 503},
	} {
		if status, body := post(c.to, c.user, c.password, c.query); status != c.want {
			t.Errorf("%s%s: got %d %s, want %d", c.user, c.query, status, body, c.want)
		}
	}
	if refused := first.Status("m").Clients[own].Refused; len(refused) > 0 {
		t.Errorf("a login counted as a refused gradient: %v", refused)
	}

	_ = leader.End(syscall.SIGKILL)
	second.Await("leading")
	if status, body := post(second, own, password, ""); body != `{"round":2,"params":[-2]}` {
		t.Errorf("after the takeover: %d %s", status, body)
	}
}
