package outside

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
)

// withUsers has the daemon as d, and some more users.
func withUsers(more ...string) string {
	return "authorization {users: [{user: d, password: d}, " + strings.Join(more, ", ") + "]}\n"
}

// mayPublish is a user that may publish on some subjects. Its password is its name.
func mayPublish(name, subjects string) string {
	return fmt.Sprintf("{user: %s, password: %[1]s, permissions: {publish: [%s]}}", name, subjects)
}

func (s *natsServer) keyWithLogin() string {
	return fmt.Sprintf("nats.url = 'nats://d:d@%s'\n", s.Addr())
}

// getAs asks as a user whose password is its name, or for "" without a login.
func getAs(t *testing.T, user, url string) (status int, body string) {
	t.Helper()
	if user != "" {
		url = strings.Replace(url, "//", "//"+user+":"+user+"@", 1)
	}
	response, err := http.Get(url)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

func TestAnHTTPLoginFollowsTheServersUsersAtOnce(t *testing.T) {
	t.Parallel()
	allowed := mayPublish("a", `"robustgd.m.info.a"`)
	s := startNATS(t, withUsers(allowed))
	url := daemontest.Start(t, s.keyWithLogin()+withHTTP+model(1)).Await("ready")["http"].(string) + "/v1/m/info"
	for now, want := range map[string]int{
		mayPublish("b", `"robustgd.m.info.b"`): http.StatusUnauthorized,
		"{user: a, password: another}":         http.StatusUnauthorized,
		mayPublish("a", `"robustgd.n.info.a"`): http.StatusForbidden,
	} {
		s.reload(withUsers(allowed))
		before, _ := s.Varz(nil)
		for range 5 {
			if status, body := getAs(t, "a", url); status != http.StatusOK {
				t.Fatalf("got %d: %s", status, body)
			}
		}
		if after, _ := s.Varz(nil); after.TotalConnections != before.TotalConnections+1 {
			t.Errorf("five requests took %d connections", after.TotalConnections-before.TotalConnections)
		}
		s.reload(withUsers(now))
		if status, _ := getAs(t, "a", url); status != want {
			t.Errorf("with %s: got %d, want %d", now, status, want)
		}
	}
}

func TestBesideAnExistingServerAProxyNeedsAMonitorOrItsOwnLogins(t *testing.T) {
	t.Parallel()
	s := startNATS(t, withUsers(mayPublish("a", `"robustgd.m.info.a"`),
		mayPublish("ops", `"robustgd.models", "robustgd.*.status"`), mayPublish("other", `"robustgd.models", "robustgd.n.status"`)))
	direct := daemontest.Start(t, s.keyWithLogin()+withHTTP+model(1)).Await("ready")["http"].(string)
	plain := daemontest.BehindNginx(t, direct, "location / { proxy_pass http://127.0.0.1:9642; }")
	vouching := daemontest.BehindNginx(t, direct, "location / { proxy_pass http://127.0.0.1:9642; proxy_set_header Host localhost; }")
	for _, c := range []struct {
		user, url string
		status    int
		seesModel bool
	}{
		{"", direct, 200, true}, {"the-proxys-user", vouching, 200, true},
		{"", plain, 401, false}, {"a", plain, 401, false}, {"ops", plain, 200, true}, {"other", plain, 200, false},
	} {
		if status, body := getAs(t, c.user, c.url+"/metrics"); status != c.status || strings.Contains(body, `model="m"`) != c.seesModel {
			t.Errorf("%+v: got %d: %.200s", c, status, body)
		}
	}
}
