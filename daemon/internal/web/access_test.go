package web_test

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/transport"
)

var (
	probes  = []string{"/healthz", "/readyz"}
	guarded = []string{"/", "/page.js", "/page.json", "/metrics"}
)

func TestOffUnlessConfigured(t *testing.T) {
	if address, on := daemontest.Start(t, model("m")).Await("ready")["http"]; on {
		t.Errorf("HTTP is on at %v", address)
	}
}

func TestABusyPortStopsTheStart(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	d := daemontest.New(t, "[http]\nlisten = '"+taken.Addr().String()+"'\n"+model("m"))
	if err := <-d.Launch(); err == nil || !strings.Contains(err.Error(), "http.listen") {
		t.Errorf("got %v", err)
	}
}

func TestLoopbackRefusesForeignHosts(t *testing.T) {
	d := daemontest.Start(t, onLoopback+model("m"))
	for host, want := range map[string]int{
		"localhost": 200, "LocalHost:8080": 200, "127.0.0.1:1": 200, "127.8.0.1": 200, "[::1]:9642": 200, "[::1]": 200,
		"site.example": 403, "localhost.example:9642": 403, "127.0.0.1.example": 403, "192.0.2.1:9642": 403, "0.0.0.0": 403,
	} {
		for _, path := range append(guarded, probes...) {
			if a := fetch(t, http.DefaultClient, site(d)+path, func(r *http.Request) { r.Host = host }); a.status != want {
				t.Errorf("%s with Host %s: got %d, want %d", path, host, a.status, want)
			}
		}
	}
}

func TestItIsReadOnly(t *testing.T) {
	d := daemontest.Start(t, onLoopback+model("m"))
	for _, path := range append(guarded, probes...) {
		if a := fetch(t, http.DefaultClient, site(d)+path, func(r *http.Request) { r.Method = http.MethodPost }); a.status != http.StatusMethodNotAllowed {
			t.Errorf("POST %s: got %d", path, a.status)
		}
		if policy := get(t, d, path).header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none';") {
			t.Errorf("%s has the policy %q", path, policy)
		}
	}
	if a := get(t, d, "/debug/pprof/"); a.status != http.StatusNotFound {
		t.Errorf("an unknown path: got %d", a.status)
	}
}

func TestBeyondLoopback(t *testing.T) {
	d := daemontest.New(t, model("first")+model("second"))
	d.Config.HTTP = config.HTTP{Listen: "127.0.0.1:0", Public: true, TLS: true} // the rules of the network, without opening a port to it
	d.Start()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(readFile(t, filepath.Join(d.Config.StateDir, "ca.pem"))))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	as := func(user transport.Credentials, path string) answer {
		return fetch(t, client, site(d)+path, func(r *http.Request) { r.SetBasicAuth(user.User, user.Password) })
	}
	monitor, scoped := d.Enrol("monitor", transport.RoleMonitor), d.Enrol("scoped", transport.RoleMonitor, "second")

	t.Run("only the probes are open", func(t *testing.T) {
		for _, path := range probes {
			if a := fetch(t, client, site(d)+path); a.status != http.StatusOK {
				t.Errorf("%s: got %d", path, a.status)
			}
		}
		for _, path := range append(guarded, "/healthz/../metrics", "/nothing") {
			if a := fetch(t, client, site(d)+path); a.status != http.StatusUnauthorized || a.header.Get("WWW-Authenticate") == "" {
				t.Errorf("%s: got %d with %v", path, a.status, a.header)
			}
		}
	})
	t.Run("only over TLS", func(t *testing.T) {
		if a := fetch(t, client, strings.Replace(site(d), "https", "http", 1)+"/healthz"); a.status != http.StatusBadRequest {
			t.Errorf("got %d", a.status)
		}
	})
	t.Run("only for monitors and admins", func(t *testing.T) {
		for user, want := range map[transport.Credentials]int{
			monitor: 200, d.Enrol("boss", transport.RoleAdmin): 200,
			d.Enrol("device", transport.RoleClient): 401, d.Enrol("front", transport.RoleRelay): 401,
			{User: "monitor"}: 401, {User: "monitor", Password: scoped.Password}: 401, {User: monitor.Password}: 401, {}: 401,
		} {
			for _, path := range guarded {
				if a := as(user, path); a.status != want {
					t.Errorf("%s as %q: got %d, want %d", path, user.User, a.status, want)
				}
			}
		}
		if d.Await("http_refused"); strings.Contains(d.Log.String(), monitor.Password) {
			t.Error("the log has a password that was typed as a name")
		}
	})
	t.Run("only the models in scope", func(t *testing.T) {
		for _, path := range []string{"/metrics", "/page.json"} {
			all, some := as(monitor, path).body, as(scoped, path).body
			if !strings.Contains(all, `"first"`) || !strings.Contains(some, `"second"`) || strings.Contains(some, `"first"`) {
				t.Errorf("%s is\n%s\nand in scope\n%s", path, all, some)
			}
		}
	})
	t.Run("only their clients", func(t *testing.T) {
		const path = "/clients.json?model=first"
		if all, some, none := as(monitor, path), as(scoped, path), as(transport.Credentials{}, path); all.status != 200 || some.status != 404 || none.status != 401 {
			t.Errorf("got %d, %d out of scope, and %d without a credential", all.status, some.status, none.status)
		}
	})
	t.Run("not after a revocation", func(t *testing.T) {
		conn := d.Admin()
		defer conn.Close()
		if _, err := conn.Enrol(t.Context(), admin.ClientsRequest{Action: admin.Revoke, Name: "monitor"}); err != nil {
			t.Fatal(err)
		}
		if a := as(monitor, "/metrics"); a.status != http.StatusUnauthorized {
			t.Errorf("got %d", a.status)
		}
	})
}

func TestAProxyOnLoopbackPublishesNothing(t *testing.T) {
	const (
		plain     = "proxy_pass http://127.0.0.1:9642;"
		debian    = plain + "proxy_set_header Host $host; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;" // as in its proxy_params
		keepAlive = plain + "proxy_http_version 1.1; proxy_set_header Connection '';"                                   // which leaves no mark
	)
	for _, c := range []struct {
		key, proxy        string
		direct, forwarded int
	}{{"", plain, 200, 401}, {"", debian, 200, 401}, {"login = true\n", keepAlive, 401, 401}, {"login = false\n", plain, 200, 200}} {
		d := daemontest.Start(t, onLoopback+c.key+model("m"))
		nginx := daemontest.BehindNginx(t, site(d), "location / {"+c.proxy+"}")
		monitor, device := d.Enrol("monitor", transport.RoleMonitor), d.Enrol("device", transport.RoleClient)
		through := func(user transport.Credentials, path string) int {
			return fetch(t, http.DefaultClient, nginx+path, func(r *http.Request) {
				if r.Host = "localhost"; user.User != "" { // a visitor can send any Host
					r.SetBasicAuth(user.User, user.Password)
				}
			}).status
		}
		for _, path := range append(guarded, "/clients.json?model=m") {
			got := [...]int{get(t, d, path).status, through(transport.Credentials{}, path), through(device, path), through(monitor, path)}
			if want := [...]int{c.direct, c.forwarded, c.forwarded, 200}; got != want {
				t.Errorf("%s under %q and %q: directly, and for a stranger, a client and a monitor, got %v, want %v", path, c.key, c.proxy, got, want)
			}
		}
		if probe, info := through(transport.Credentials{}, "/readyz"), through(device, "/v1/m/info"); probe != 200 || info != 200 {
			t.Errorf("under %q and %q a probe gets %d, and a client %d", c.key, c.proxy, probe, info)
		}
	}
}

// Caddy and Debian's proxy_params pass on the name that the visitor asked for.
func TestAProxyMayPassOnItsOwnHostOnlyWhereALoginIsChecked(t *testing.T) {
	forward := func(d *daemontest.Daemon, user transport.Credentials) int {
		return fetch(t, http.DefaultClient, site(d)+"/metrics", func(r *http.Request) {
			r.Host = "site.example"
			r.Header.Set("X-Forwarded-For", "192.0.2.1")
			r.SetBasicAuth(user.User, user.Password)
		}).status
	}
	d := daemontest.Start(t, onLoopback+model("m"))
	if monitor, stranger := forward(d, d.Enrol("monitor", transport.RoleMonitor)), forward(d, transport.Credentials{}); monitor != 200 || stranger != 401 {
		t.Errorf("a monitor gets %d, and a stranger %d", monitor, stranger)
	}
	if got := forward(daemontest.Start(t, "nats.anonymous = true\n"+onLoopback+model("m")), transport.Credentials{}); got != 403 {
		t.Errorf("an anonymous daemon answers %d", got)
	}
}
