package daemon_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

const openBroker = "nats = {anonymous = true, listen = '127.0.0.1:0'}\n"

func openModel(keys string) string { return openBroker + "[model.m]\n" + keys + unitStep }

func expectReloaded(t *testing.T, d *daemontest.Daemon, toml string) {
	t.Helper()
	if verdict := d.Reload(toml); verdict["event"] != "reloaded" {
		t.Fatal(verdict)
	}
}

func TestAReloadKeepsTheGradientsThatItCan(t *testing.T) {
	const keys = "size = 1\ntolerate = 0\naggregator = 'mean'\n"
	d, p := startOpen(t, keys+"clients = 5\nmin_clients = 5")
	p.Say("m.grad.a", "[1]")
	p.Say("m.grad.b", "[3]")
	expectReloaded(t, d, openModel(keys+"clients = 4\nmin_clients = 4\nbudget.warn_at = 0.5"))
	expectAnswer(t, p.Say("m.grad.a", "[1]"), refusal.Duplicate, 0, "")
	p.Say("m.grad.c", "[100]")
	expectReloaded(t, d, openModel(keys+"clients = 2"))
	expectParams(t, p.Params("m", "a"), 1, -2)
	if s := d.Status("m"); s.Clients["a"].Accepted != 1 || s.Clients["c"].Accepted != 0 || len(d.Log.Events("restart_needed")) != 0 {
		t.Fatalf("%+v", s)
	}
}

func TestAWrongConfigChangesNothing(t *testing.T) {
	d, p := startOpen(t, "size = 1\nclients = 2\nmin_clients = 2")
	const added = "\n[model.added]\nsize = 1\nclients = 1\noptimizer.step = 1"
	p.Say("m.grad.a", "[1]")
	for keys, cause := range map[string]string{"size = 1\nworkers = 1": "workers", "size = 2\nclients = 1": "has 1 values", "size = ": "line 3"} {
		if verdict := d.Reload(openModel(keys) + added); verdict["event"] != "reload_failed" || !strings.Contains(verdict["msg"].(string), cause) {
			t.Fatal(verdict)
		}
	}
	expectAnswer(t, p.Say("added.grad.a", "[1]"), refusal.UnknownModel, 0, "")
	p.Say("m.grad.b", "[1]")
	expectParams(t, p.Params("m", "a"), 1, -1)
}

func TestModelsComeAndGoAndTheRestWaitsForARestart(t *testing.T) {
	d, p := startOpen(t, "size = 1\nclients = 1")
	p.Say("m.grad.a", "[1]")
	published := p.Watch("wide.params")
	expectReloaded(t, d, "state_dir = 'elsewhere'\nhttp.listen = '127.0.0.1:0'\n"+openBroker+"[model.wide]\nsize = 20_000\nclients = 100\noptimizer.step = 1")
	if keys := fmt.Sprint(d.Await("restart_needed")["keys"]); keys != "[state_dir http.listen]" || p.NextFrame(published).Total != 20_000 {
		t.Fatal(keys)
	}
	expectAnswer(t, p.Say("wide.grad.a", "[1]"), refusal.WrongSize, 0, "")
	expectAnswer(t, p.Say("m.grad.a", "[1]"), refusal.UnknownModel, 0, "the daemon has wide")
	expectReloaded(t, d, openModel("size = 1\nclients = 1"))
	expectParams(t, p.Params("m", "a"), 1, -1)
}

func TestMoreRoundsReopenAFinishedModel(t *testing.T) {
	d, p := startOpen(t, "size = 1\nclients = 1\nrounds = 1")
	published := p.Watch("m.params")
	p.Say("m.grad.a", "[1]")
	p.AwaitRound(published, 1)
	expectReloaded(t, d, openModel("size = 1\nclients = 1\nrounds = 2"))
	if p.NextFrame(published).Finished {
		t.Fatal("it is still finished")
	}
	expectAnswer(t, p.Say("m.grad.a", "[1]"), "", 1, "")
}

func TestParametersThatAReloadMovesGetANewRound(t *testing.T) {
	const model = openBroker + "[model.m]\nsize = 1\nclients = 1\nmax_staleness = 5\n"
	d := daemontest.Start(t, model+"optimizer = {method = 'agd', step = 1}")
	p := daemontest.Dial(t, transport.Credentials{URL: d.URL()})
	p.Say("m.grad.a", "[1]")
	expectReloaded(t, d, model+unitStep)
	expectParams(t, p.Params("m", "a"), 2, -1)
	expectAnswer(t, p.Say("m.grad.b", `{"round": 1, "grad": [1]}`), refusal.Stale, 2, "")

	// At rest there is nothing to move. A restart then does as a reload.
	expectReloaded(t, d, model+"optimizer = {method = 'agd', step = 1}")
	expectAnswer(t, p.Say("m.grad.a", "[1]"), "", 2, "")
	d.Configure(model + unitStep)
	expectParams(t, restart(t, d).Params("m", "a"), 4, -2)
}

func TestANewReferenceIsTakenFromRelays(t *testing.T) {
	const model = "nats.listen = '127.0.0.1:0'\n[model.m]\nsize = 1\nclients = 3\noptimizer.step = 1\n"
	d := daemontest.Start(t, model)
	creds := d.Enrol("front", transport.RoleRelay)
	before := daemontest.Dial(t, creds)
	before.Say("m.grad.lab", "[1]")
	expectReloaded(t, d, model+"reference = 'lab'")
	daemontest.Eventually(t, "the relay is cut", before.IsClosed)
	after := daemontest.Dial(t, creds)
	must.OK(t, after.Publish("robustgd.m.grad.lab", []byte("[1]")))
	if err, s := <-after.Errors, d.Status("m"); !strings.Contains(err.Error(), "Permissions Violation") || !slices.Contains(s.WaitingFor, "lab") {
		t.Fatalf("%v, %+v", err, s)
	}
}

// shownCertificate connects as a monitor, and returns the broker's certificate.
func shownCertificate(t *testing.T, creds transport.Credentials, extra ...nats.Option) *x509.Certificate {
	state, err := daemontest.Dial(t, creds, extra...).TLSConnectionState()
	must.OK(t, err)
	return state.PeerCertificates[0]
}

func TestANewAdvertisedNameGetsIntoTheCertificate(t *testing.T) {
	const model = "\n[model.m]\nsize = 1\nclients = 1" + unitStep
	d := daemontest.Start(t, "nats.tls = true"+model)
	earlier := d.Enrol("early", transport.RoleMonitor)
	expectReloaded(t, d, "nats = {tls = true, listen = '127.0.0.1:0', advertise = ['gw.example']}"+model)
	later := d.Enrol("late", transport.RoleMonitor)
	if err := shownCertificate(t, earlier).VerifyHostname("gw.example"); err != nil || later.CA != earlier.CA || !strings.HasPrefix(later.URL, "tls://gw.example:") {
		t.Fatal(err, later.URL)
	}
}

func writeCertificateFor(t *testing.T, dir string, life time.Duration) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.OK(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(life), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must.OK(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	must.OK(t, err)
	must.OK(t, os.WriteFile(filepath.Join(dir, "cert.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	must.OK(t, os.WriteFile(filepath.Join(dir, "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), 0o600))
}

func TestAnOperatorsCertificateIsWatchedAndReloaded(t *testing.T) {
	const toml = "nats = {listen = '127.0.0.1:0', cert = 'cert.pem', key = 'key.pem'}\n[model.m]\nsize = 1\nclients = 1" + unitStep
	const day = 24 * time.Hour
	d := daemontest.New(t, toml)
	dir := filepath.Dir(d.Config.Path)
	writeCertificateFor(t, dir, 5*day)
	d.Start()
	d.Await("certificate_expiring")
	d.Stop()
	d.Start()
	expectReloaded(t, d, toml)

	must.OK(t, os.WriteFile(filepath.Join(dir, "key.pem"), nil, 0o600))
	if verdict := d.Reload(toml); verdict["event"] != "reload_failed" {
		t.Fatal(verdict)
	}
	for _, life := range []time.Duration{-day, 90 * day} {
		writeCertificateFor(t, dir, life)
		expectReloaded(t, d, toml)
	}
	d.Await("certificate_renewed")
	for i, event := range []string{"certificate_expiring", "certificate_expired", "certificate_renewed"} {
		if lines := d.Log.Events(event); len(lines) != 1 || lines[0]["alert_id"] != float64(i+1) {
			t.Fatal(lines)
		}
	}
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"))
	must.OK(t, err)
	if !shownCertificate(t, d.Enrol("ops", transport.RoleMonitor), nats.RootCAs(filepath.Join(dir, "cert.pem"))).Equal(pair.Leaf) {
		t.Fatal("the old certificate is still in use")
	}
}

func TestSystemdHearsOfAReload(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notify")
	socket, err := net.ListenPacket("unixgram", path)
	must.OK(t, err)
	defer socket.Close()
	t.Setenv("NOTIFY_SOCKET", path)
	d, _ := startOpen(t, "size = 1\nclients = 1")
	d.Reload("no config")
	must.OK(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	for _, want := range []string{"READY=1\nSTATUS=ready", "RELOADING=1\nMONOTONIC_USEC=", "READY=1"} {
		message := make([]byte, 200)
		if _, _, err := socket.ReadFrom(message); err != nil || !strings.HasPrefix(string(message), want) {
			t.Fatalf("%q, %v; want %q", message, err, want)
		}
	}
}
