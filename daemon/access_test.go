package daemon_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

const guarded = `
[model.big]
size = 10
clients = 3
reference = "lab"
optimizer.step = 1
[model.m]
size = 1
clients = 1
reference = "lab"
timeout = "1h" # so that no reminder publishes the parameters
aggregator = "mean"
` + unitStep

// denied reports whether the server forbade what the peer has just done.
func denied(t *testing.T, p *daemontest.Peer) bool {
	t.Helper()
	// Errors come in order, so one that is certain marks the end of those that are not.
	must.OK(t, p.Publish("robustgd.marker.params", nil))
	first := <-p.Errors
	if strings.Contains(first.Error(), "marker") {
		return false
	}
	<-p.Errors
	return errors.Is(first, nats.ErrPermissionViolation)
}

func TestEachRoleIsKeptToItsSubjects(t *testing.T) {
	d := daemontest.Start(t, guarded)
	const neverPublish = " m.params m.params.json m.alerts m.reply.u m.reply.b m.grad.lab big.grad.lab"
	const operate = " m.status m.history models m.export m.control clients download"
	for i, c := range []struct {
		role               transport.Role
		models             []string
		publish, noPublish string
		listen, noListen   string
	}{
		{transport.RoleClient, nil, "m.grad.u m.get.u m.info.u big.grad.u", "m.grad.b big.grad.b m.get.b m.grad.*" + operate,
			"m.params m.params.json m.reply.u", "m.reply.b m.reply.* m.alerts m.grad.b >"},
		{transport.RoleClient, []string{"m"}, "m.grad.u", "big.grad.u big.get.u", "m.params", "big.params *.params"},
		{transport.RoleRelay, nil, "m.grad.b big.grad.b m.get.b", "m.get.lab" + operate, "m.params m.reply.*", "m.grad.* m.reply.lab"},
		{transport.RoleMonitor, nil, "m.status m.history m.get.u models", "m.grad.u m.export m.control clients", "m.params m.alerts", "m.grad.* m.reply.b"},
		{transport.RoleAdmin, nil, operate, "m.grad.u", "m.alerts", "m.grad.*"},
		{transport.RoleAdmin, []string{"m"}, "m.control", "big.control clients", "m.alerts", "big.alerts"},
	} {
		name := fmt.Sprint("u", i)
		p := daemontest.Dial(t, d.Enrol(name, c.role, c.models...))
		try := func(subjects string, forbidden bool, use func(string) error) {
			for subject := range strings.FieldsSeq(strings.ReplaceAll(subjects, ".u", "."+name)) {
				if must.OK(t, use("robustgd."+subject)); denied(t, p) != forbidden {
					t.Errorf("%s of %v on %s: forbidden should be %v", c.role, c.models, subject, forbidden)
				}
			}
		}
		publish := func(subject string) error { return p.Publish(subject, nil) }
		listen := func(subject string) error { _, err := p.SubscribeSync(subject); return err }
		try(c.publish, false, publish)
		try(c.noPublish+neverPublish, true, publish)
		try(c.listen, false, listen)
		try(c.noListen, true, listen)
		for _, inboxes := range []string{"_INBOX.>", "_INBOX.b.>", "_INBOX." + admin.User + ".>"} {
			if must.OK(t, listen(inboxes)); !denied(t, p) {
				t.Errorf("%s may read %s", c.role, inboxes)
			}
		}
	}
}

func TestAUserWhoseModelsAreGoneIsToldSo(t *testing.T) {
	d := daemontest.Start(t, guarded)
	creds := d.Enrol("ops", transport.RoleMonitor, "big")
	d.Stop()
	d.Configure("[model.m]\nsize = 1\nclients = 1" + unitStep)
	d.Start()
	expectAnswer(t, daemontest.Dial(t, creds).Say("models", ""), refusal.Failed, 0, "ops is kept to big")
}

func TestNobodyPosesAsTheDaemonEvenWithoutCredentials(t *testing.T) {
	_, p := startOpen(t, "size = 1\nclients = 1")
	for _, subject := range []string{"params", "params.json", "alerts", "reply.a"} {
		if must.OK(t, p.Publish("robustgd.m."+subject, nil)); !denied(t, p) {
			t.Errorf("anybody may publish on %s", subject)
		}
	}
}

func TestAReplyToCannotAimTheDaemonAtOthers(t *testing.T) {
	d := daemontest.Start(t, guarded)
	a, b := daemontest.Dial(t, d.Enrol("a", transport.RoleClient)), daemontest.Dial(t, d.Enrol("b", transport.RoleClient))
	received := make(chan *nats.Msg, 16)
	for _, subject := range []string{"robustgd.m.params", "robustgd.m.reply.b", "_INBOX.b.>"} {
		_, err := b.ChanSubscribe(subject, received)
		must.OK(t, err)
	}
	must.OK(t, b.Flush())
	own := a.Watch("m.reply.a")
	for _, target := range []string{"robustgd.m.params", "robustgd.m.reply.b", "robustgd.m.grad.b", "robustgd.m.control", "_INBOX.b.x", "$KV.x.y"} {
		must.OK(t, a.PublishRequest("robustgd.m.get.a", target, nil))
		expectParams(t, a.NextFrame(own), 0, 0)
	}
	trace := nats.NewMsg("robustgd.m.get.a")
	trace.Header.Set("Nats-Trace-Dest", "robustgd.m.params")
	if must.OK(t, a.PublishMsg(trace)); !denied(t, a) {
		t.Error("a trace may be sent to the parameters")
	}
	if must.OK(t, b.Flush()); len(received) > 0 || d.Status("m").Clients["b"].LastSeen != nil {
		t.Fatalf("%d messages reached the other client", len(received))
	}
}

func refused(creds transport.Credentials) bool {
	options, _ := creds.Options()
	nc, err := nats.Connect(creds.URL, options...)
	nc.Close()
	return errors.Is(err, nats.ErrAuthorization)
}

func TestCredentialsFromEnrolmentToRevocation(t *testing.T) {
	d := daemontest.Start(t, guarded)
	creds := d.Enrol("a", transport.RoleClient)
	for _, wrong := range []transport.Credentials{{}, {User: "a", Password: "guess"}, {User: "nobody"}, {User: broker.DaemonUser}, {User: "b", Password: creds.Password}} {
		if wrong.URL = d.URL(); !refused(wrong) {
			t.Errorf("%+v got in", wrong)
		}
	}

	d.Stop()
	d.Start()
	conn := d.Admin()
	defer conn.Close()
	for name, cause := range map[string]string{"a": "already", "A": "already", "a.b": "letters", "*": "letters", "../x": "letters", admin.User: "own", broker.DaemonUser: "own"} {
		if _, err := conn.Enrol(t.Context(), admin.ClientsRequest{Action: admin.Add, Name: name, Role: transport.RoleClient}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("enrolling %q: %v", name, err)
		}
	}

	first, second := daemontest.Dial(t, creds), daemontest.Dial(t, creds)
	daemontest.Eventually(t, "a second connection ends the first", first.IsClosed)
	expectParams(t, second.Params("m", "a"), 0, 0)

	rotated, err := conn.Enrol(t.Context(), admin.ClientsRequest{Action: admin.Rotate, Name: "a"})
	must.OK(t, err)
	daemontest.Eventually(t, "a new password ends the connection", second.IsClosed)
	third := daemontest.Dial(t, rotated)
	if users, err := conn.Clients(t.Context()); !refused(creds) || err != nil || len(users) != 1 || !users[0].Connected {
		t.Fatalf("after the rotation: %+v, %v", users, err)
	}
	expectNoSecret(t, d, creds.Password, rotated.Password)

	_, err = conn.Enrol(t.Context(), admin.ClientsRequest{Action: admin.Revoke, Name: "a"})
	must.OK(t, err)
	daemontest.Eventually(t, "revoking ends the connection", third.IsClosed)
	d.Stop()
	if d.Start(); !refused(rotated) {
		t.Fatal("a restart let a revoked client back in")
	}
}

func expectNoSecret(t *testing.T, d *daemontest.Daemon, secrets ...string) {
	for _, m := range d.Config.Models {
		d.Status(m.Name) // is answered once the first checkpoint is written
	}
	written := d.Log.String()
	must.OK(t, filepath.Walk(d.Config.StateDir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		data, _ := os.ReadFile(path) // a folder has none
		written += string(data)
		return nil
	}))
	for _, secret := range secrets {
		if strings.Contains(written, secret) {
			t.Error("a password is in the log or the state folder")
		}
	}
}

func TestTheOwnCAWorksWhateverTheClockSays(t *testing.T) {
	d := daemontest.Start(t, "nats.tls = true\nnats.advertise = ['localhost', 'gw.lan']\n"+guarded)
	creds := d.Enrol("a", transport.RoleClient)
	d.Stop()
	d.Start()
	for _, clock := range []time.Time{time.Unix(0, 0), time.Now().AddDate(200, 0, 0)} {
		p := daemontest.Dial(t, creds, nats.Secure(&tls.Config{ServerName: "gw.lan", Time: func() time.Time { return clock }}))
		expectParams(t, p.Params("m", "a"), 0, 0)
	}

	other, _, err := broker.NewAuthority()
	must.OK(t, err)
	creds.CA = string(other)
	if _, err := admin.DialAs(creds); err == nil || !strings.Contains(err.Error(), "unknown authority") {
		t.Fatalf("with another CA: %v", err)
	}
}

func TestAnOperatorsCertificateNeedNotNameLoopback(t *testing.T) {
	ca, caKey, err := broker.NewAuthority()
	must.OK(t, err)
	cert, err := broker.IssueCertificate(ca, caKey, []string{"gw.lan"})
	must.OK(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	must.OK(t, err)
	dir := t.TempDir()
	for name, data := range map[string][]byte{
		"ca":   ca,
		"cert": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]}),
		"key":  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	} {
		must.OK(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	d := daemontest.Start(t, fmt.Sprintf("nats = {ca = '%s/ca', cert = '%[1]s/cert', key = '%[1]s/key'}\n", dir)+guarded)
	p := daemontest.Dial(t, d.Enrol("a", transport.RoleClient), nats.Secure(&tls.Config{ServerName: "gw.lan"}))
	expectParams(t, p.Params("m", "a"), 0, 0)
}
