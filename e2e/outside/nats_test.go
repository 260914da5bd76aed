package outside

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/internal/cluster"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/shaper"
	"github.com/robustgd/robustgd/transport"
)

func TestMain(m *testing.M) { daemontest.Main(m) }

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	must.OK(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// model steps by minus the gradient of its one client.
func model(size int) string {
	return fmt.Sprintf("\n[model.m]\nsize = %d\nclients = 1\naggregator = 'mean'\noptimizer = {method = 'gd', step = 1}\n", size)
}

// natsServer runs on a config file, as an operator's would.
type natsServer struct {
	*server.Server
	t    *testing.T
	path string
}

func startNATS(t *testing.T, config string) *natsServer {
	s := &natsServer{t: t, path: writeFile(t, "listen: 127.0.0.1:-1\n"+config)}
	options, err := server.ProcessConfigFile(s.path)
	must.OK(t, err)
	options.NoSigs = true
	s.Server, err = server.NewServer(options)
	must.OK(t, err)
	s.Start()
	t.Cleanup(s.Shutdown)
	daemontest.Eventually(t, "the server listens", func() bool { return s.ReadyForConnections(time.Second) })
	return s
}

func (s *natsServer) reload(config string) {
	must.OK(s.t, os.WriteFile(s.path, []byte("listen: 127.0.0.1:-1\n"+config), 0o600))
	must.OK(s.t, s.Reload())
}

func (s *natsServer) key() string { return fmt.Sprintf("nats.url = %q\n", s.ClientURL()) }

func (s *natsServer) client() *daemontest.Peer {
	return daemontest.Dial(s.t, transport.Credentials{URL: s.ClientURL(), User: "a", Password: "a"})
}

func (s *natsServer) jetStream() jetstream.JetStream {
	js, err := jetstream.New(s.client().Conn, jetstream.WithDefaultTimeout(time.Minute))
	must.OK(s.t, err)
	return js
}

// users has a client, and the daemon as whoever gives no login.
func users(daemonPermissions string) string {
	return "no_auth_user: d\n" +
		"authorization {users: [{user: a, password: a}, {user: d, password: d, permissions: {" + daemonPermissions + "}}]}\n"
}

func awaitReadiness(t *testing.T, d *daemontest.Daemon, status int, text string) {
	t.Helper()
	url := d.Await("http_listening")["http"].(string) + "/readyz"
	daemontest.Eventually(t, "/readyz says "+text, func() bool {
		time.Sleep(20 * time.Millisecond)
		response, err := http.Get(url)
		must.OK(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return response.StatusCode == status && strings.Contains(string(body), text)
	})
}

func expectStep(t *testing.T, a *daemontest.Peer) {
	t.Helper()
	params := a.Watch("m.params")
	daemontest.Eventually(t, "a gradient is taken", func() bool {
		answer, err := a.Request("robustgd.m.grad.a", []byte("[1]"), time.Minute)
		return err == nil && strings.Contains(string(answer.Data), `"ok":true`)
	})
	a.AwaitRound(params, 1)
}

const withHTTP = "http.listen = '127.0.0.1:0'\n"

func TestADaemonIsNotReadyUntilItsPermissionsAreFixed(t *testing.T) {
	t.Parallel()
	for cause, permissions := range map[string]string{
		"subscribe to robustgd.*.grad.*": `subscribe: {deny: "robustgd.*.grad.*"}`,
		"subscribe to robustgd.m.grad.*": `subscribe: {deny: "robustgd.m.grad.>"}`,
		"subscribe to robustgd.*.get.*":  `subscribe: {deny: "robustgd.*.get.*"}`,
		"publish on robustgd.m.params":   `publish: {deny: "robustgd.*.params"}`,
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			s := startNATS(t, users(permissions))
			d := daemontest.New(t, s.key()+withHTTP+model(1))
			d.Launch()
			awaitReadiness(t, d, http.StatusServiceUnavailable, cause)
			s.reload(users(""))
			awaitReadiness(t, d, http.StatusOK, "ok")
			expectStep(t, s.client())
		})
	}
}

func TestASubscriptionThatAReloadRemovedComesBack(t *testing.T) {
	t.Parallel()
	s := startNATS(t, users(""))
	d := daemontest.Start(t, s.key()+withHTTP+model(1))
	s.reload(users(`subscribe: {deny: "robustgd.*.grad.*"}`))
	awaitReadiness(t, d, http.StatusServiceUnavailable, "grad")
	d.Await("not_ready")
	s.reload(users(""))
	awaitReadiness(t, d, http.StatusOK, "ok")
	expectStep(t, s.client())
}

func TestTooFewSubscriptionsAreNamed(t *testing.T) {
	t.Parallel()
	d := daemontest.New(t, startNATS(t, "max_subscriptions: 3").key()+withHTTP+model(1))
	d.Launch()
	awaitReadiness(t, d, http.StatusServiceUnavailable, "max_subscriptions")
}

func TestTrainingNeedsNoPermissionToEvaluate(t *testing.T) {
	t.Parallel()
	s := startNATS(t, users(`subscribe: {deny: ["robustgd.*.model.*", "robustgd.*.report.*"]}`))
	d := daemontest.Start(t, s.key()+withHTTP+model(1))
	expectStep(t, s.client())
	awaitReadiness(t, d, http.StatusOK, "ok")
}

func withJetStream(t *testing.T) string {
	return fmt.Sprintf("jetstream {store_dir: %q}\n", t.TempDir())
}

func TestCommandsTellTheDaemonFromAStreamThatRecordsThem(t *testing.T) {
	t.Parallel()
	s := startNATS(t, withJetStream(t))
	d := daemontest.Start(t, s.key()+model(1))
	expectStep(t, s.client())
	_, err := s.jetStream().CreateStream(t.Context(), jetstream.StreamConfig{Name: "all", Subjects: []string{"robustgd.>"}, Storage: jetstream.MemoryStorage})
	must.OK(t, err)
	conn, err := admin.DialAs(transport.Credentials{URL: s.ClientURL()})
	must.OK(t, err)
	defer conn.Close()

	ctx := t.Context()
	for range 20 { // the two answers race
		models, modelsErr := conn.Models(ctx)
		status, _, statusErr := conn.Status(ctx, "m")
		snapshot, exportErr := conn.Export(ctx, "m")
		paused, pauseErr := conn.Control(ctx, "m", admin.ControlRequest{Action: admin.Pause})
		must.OK(t, errors.Join(modelsErr, statusErr, exportErr, pauseErr))
		if len(models) != 1 || status.Round != 1 || snapshot.Round != 1 || paused.Model != "m" {
			t.Fatalf("models %v, round %d, exported round %d, pause %+v", models, status.Round, snapshot.Round, paused)
		}
	}

	d.Stop()
	statusErr := make(chan error)
	go func() { _, _, err := conn.Status(ctx, "m"); statusErr <- err }()
	_, modelsErr := conn.Models(ctx)
	if got := fmt.Sprint(modelsErr, <-statusErr); !strings.Contains(got, "no daemon is connected") || !strings.Contains(got, "went away") {
		t.Errorf("without a daemon: %s", got)
	}
}

// startLeaf returns a hub, and a leaf node of it that takes 64 KiB. The test fails if their link closes.
func startLeaf(t *testing.T) (hub, leaf *natsServer) {
	address := daemontest.FreeAddress(t)
	hub = startNATS(t, fmt.Sprintf("leafnodes {listen: %q}", address))
	leaf = startNATS(t, fmt.Sprintf("max_payload: 65536\nleafnodes {remotes: [{url: \"nats://%s\"}]}", address))
	daemontest.Eventually(t, "the leaf node is linked", func() bool { return hub.NumLeafNodes() == 1 && leaf.NumLeafNodes() == 1 })
	link := func() uint64 {
		if list, err := leaf.Leafz(nil); err == nil && list.NumLeafs == 1 {
			return list.Leafs[0].ID
		}
		return 0
	}
	first := link()
	t.Cleanup(func() {
		if link() != first {
			t.Error("the leaf node's link has closed")
		}
	})
	return hub, leaf
}

func (s *natsServer) awaitInterest(subject string) {
	daemontest.Eventually(s.t, "somebody listens on "+subject, func() bool { return s.GlobalAccount().SubscriptionInterest(subject) })
}

func TestCommandsKeepToTheLimitOfTheirLeafNode(t *testing.T) {
	t.Parallel()
	hub, leaf := startLeaf(t)
	daemontest.Start(t, hub.key()+model(100_000))
	leaf.awaitInterest(transport.DownloadSubject)
	conn, err := admin.DialAs(transport.Credentials{URL: leaf.ClientURL()})
	must.OK(t, err)
	defer conn.Close()
	_, err = conn.Export(t.Context(), "m") // which has a checksum
	must.OK(t, err)
}

func TestMaxPayloadKeepsEveryMessageWithinALeafNodesLimit(t *testing.T) {
	t.Parallel()
	hub, leaf := startLeaf(t)
	a := leaf.client()
	params := a.Watch("m.params")
	hub.awaitInterest("robustgd.m.params")
	daemontest.Start(t, hub.key()+"nats.max_payload = 65536\n"+model(100_000))
	leaf.awaitInterest("robustgd.m.get.a")
	for _, f := range []transport.Frame{a.NextFrame(params), a.Params("m", "a")} {
		if f.Total != 100_000 || len(f.Values) < 10_000 {
			t.Errorf("%d of %d values", len(f.Values), f.Total)
		}
	}
}

func TestTheDaemonAndTheCommandsShakeHandsFirst(t *testing.T) {
	t.Parallel()
	ca, key, err := broker.NewAuthority()
	must.OK(t, err)
	cert, err := broker.IssueCertificate(ca, key, []string{"127.0.0.1"})
	must.OK(t, err)
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{cert}}, TLSHandshakeFirst: true, TLSTimeout: 60,
	})
	must.OK(t, err)
	s.Start()
	t.Cleanup(s.Shutdown)
	daemontest.Eventually(t, "the server listens", func() bool { return s.ReadyForConnections(time.Second) })
	keys := fmt.Sprintf("nats.url = %q\nnats.ca = %q\n", s.ClientURL(), writeFile(t, string(ca)))

	d := daemontest.Start(t, keys+"nats.handshake_first = true\n"+model(1))
	if status := d.Status("m"); status.Model != "m" {
		t.Errorf("the status is %+v", status)
	}
}

func TestTheDaemonWaitsForASlowGreeting(t *testing.T) {
	t.Parallel()
	link, err := shaper.Listen(startNATS(t, "").Addr().String(), shaper.Shape{})
	must.OK(t, err)
	t.Cleanup(link.Close)
	link.Down.Hold()
	d := daemontest.New(t, fmt.Sprintf("nats.url = %q\n", link.Address())+model(1))
	ready := d.Launch()
	daemontest.Eventually(t, "the daemon dials", func() bool { return link.Accepted.Load() > 0 })
	time.Sleep(2500 * time.Millisecond)
	link.Down.Release()
	if must.OK(t, <-ready); link.Accepted.Load() != 4 {
		t.Errorf("it dialled %d times for its four connections", link.Accepted.Load())
	}
}

const onJetStream = "store = 'jetstream'\n"

func TestAnAccountThatDemandsASizeGetsOneThatFits(t *testing.T) {
	t.Parallel()
	s := startNATS(t, withJetStream(t)+`no_auth_user: a
accounts {A {jetstream {max_file: 200MB, max_bytes_required: true}, users: [{user: a, password: a}]}}`)
	daemontest.Start(t, onJetStream+s.key()+model(1))
	expectStep(t, s.client())
}

func TestAStreamWithDirectReadsIsReadFromItsLeader(t *testing.T) {
	t.Parallel()
	s := startNATS(t, withJetStream(t)+users(`publish: {deny: "$JS.API.DIRECT.>"}`))
	_, err := s.jetStream().CreateStream(t.Context(), jetstream.StreamConfig{
		Name: cluster.StreamName, Subjects: []string{"robustgd-state.>"}, MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, AllowDirect: true,
	})
	must.OK(t, err)
	d := daemontest.Start(t, onJetStream+s.key()+model(1))
	expectStep(t, s.client())
	d.Stop()
	if d.Start(); d.Status("m").Round != 1 || strings.Contains(d.Log.String(), "DIRECT") {
		t.Errorf("it resumed at round %d, or asked a replica", d.Status("m").Round)
	}
}

func TestASilentServerIsExplained(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must.OK(t, err)
	defer silent.Close()
	d := daemontest.New(t, fmt.Sprintf("nats.url = %q\n", silent.Addr())+model(1))
	d.Launch()
	if cause := d.Await("nats_error")["msg"].(string); !strings.Contains(cause, "handshake_first") {
		t.Errorf("the log says %s", cause)
	}
	d.Stop()
}
