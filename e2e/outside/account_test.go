package outside

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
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
	must.OK(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must.OK(t, err)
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

// A server without users takes any login, so only the Host header keeps a web site away from the page.
func TestBesideAServerWithoutUsersALoginExcusesNoForeignHost(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, startNATS(t, "").key()+"http.login = true\n"+withHTTP+model(1))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, d.Await("ready")["http"].(string)+"/metrics", nil)
	must.OK(t, err)
	request.Host = "site.example"
	response, err := http.DefaultClient.Do(request)
	must.OK(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusForbidden {
		t.Errorf("got %d", response.StatusCode)
	}
}

func TestAQuickHTTPRoundChecksItsLoginOnce(t *testing.T) {
	t.Parallel()
	const rounds = 50
	s := startNATS(t, "")
	url := daemontest.Start(t, s.key()+withHTTP+model(1)).Await("ready")["http"].(string) + "/v1/m/grad?next&client=a"
	watcher := daemontest.Dial(t, transport.Credentials{URL: s.ClientURL()})
	probes, err := watcher.SubscribeSync("robustgd.m.grad.a")
	must.OK(t, errors.Join(err, watcher.Flush()))
	began := time.Now()
	for range rounds {
		response, err := http.Post(url, "application/json", strings.NewReader("[1]"))
		must.OK(t, err)
		if must.OK(t, response.Body.Close()); response.StatusCode != http.StatusOK {
			t.Fatal(response.Status)
		}
	}
	must.OK(t, watcher.Flush())
	rechecks := int(time.Since(began).Seconds()) + 1 // a request that spans two seconds is checked again, at up to two places
	if got, _, _ := probes.Pending(); got < rounds || got > rounds+2*rechecks {
		t.Errorf("%d rounds took %d checks", rounds, got)
	}
}

func TestOnAnExistingServerAReplyToCannotAimTheDaemonAtOthers(t *testing.T) {
	t.Parallel()
	s := startNATS(t, withUsers(mayPublish("a", `"robustgd.*.*.a"`), mayPublish("b", `"robustgd.*.*.b"`), mayPublish("front", `"robustgd.*.*.*"`)))
	d := daemontest.Start(t, s.keyWithLogin()+model(1)+strings.Replace(model(1), "model.m", "model.n", 1))
	dial := func(user string) *daemontest.Peer {
		return daemontest.Dial(t, transport.Credentials{URL: s.ClientURL(), User: user, Password: user})
	}
	a, b, relay := dial("a"), dial("b"), dial("front")
	_, err := b.Request("robustgd.n.grad.b", []byte("[1]"), time.Minute)
	must.OK(t, err)
	d.Stop()
	d.Start()

	received := make(chan *nats.Msg, 16)
	for _, subject := range []string{"robustgd.m.params", "robustgd.m.reply.b", "robustgd.m.alerts", "robustgd.m.control", "_INBOX.b.x", "elsewhere"} {
		_, err := b.ChanSubscribe(subject, received)
		must.OK(t, errors.Join(err, b.Flush()))
		own := a.Watch("m.reply.a")
		must.OK(t, a.PublishRequest("robustgd.m.get.a", subject, nil))
		a.NextFrame(own)
	}
	if must.OK(t, b.Flush()); len(received) > 0 {
		t.Errorf("an answer went to %s", (<-received).Subject)
	}
	for _, name := range []string{"front", "b"} { // a relay reads under its own name too
		if f := relay.Params("m", name); f.Total != 1 {
			t.Errorf("the relay got %+v", f)
		}
	}
}

func TestASecondDaemonInOneAccountIsRefused(t *testing.T) {
	t.Parallel()
	s := startNATS(t, "")
	first := daemontest.Start(t, s.key()+model(1))
	second := daemontest.New(t, s.key()+strings.Replace(model(1), "model.m", "model.n", 1))
	if err := <-second.Launch(); err == nil || !strings.Contains(err.Error(), `another daemon, with the models ["m"]`) {
		t.Fatalf("got %v", err)
	}
	expectStep(t, s.client())
	first.Stop()
	second.Start()
}
