package cluster_test

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/cluster"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

var serverPath = flag.String("nats-server", "", "the NATS server to run; by default the version in go.mod")

const (
	asServer = "ROBUSTGD_TEST_NATS_CONFIG"
	password = "secret"
)

var clientNames = []string{"a", "b", "c", "d", "mallory"}

// TestMain lets the test binary stand in for nats-server, so that a node is a process that can be killed.
func TestMain(m *testing.M) {
	if config := os.Getenv(asServer); config != "" {
		options, err := server.ProcessConfigFile(config)
		if err != nil {
			panic(err)
		}
		s, err := server.NewServer(options)
		if err != nil {
			panic(err)
		}
		s.ConfigureLogger()
		s.Start()
		s.WaitForShutdown()
		return
	}
	daemontest.Main(m)
}

// node is one NATS server, whose users are those that `robustgd permissions` prints.
type node struct {
	address, config string
	process         *exec.Cmd
}

func (n *node) start(t testing.TB) {
	n.process = exec.Command(cmp.Or(*serverPath, os.Args[0]), "-c", n.config)
	n.process.Env = append(os.Environ(), asServer+"="+n.config)
	must.OK(t, n.process.Start())
}

func (n *node) kill() {
	_ = n.process.Process.Kill() // it may have ended already
	_ = n.process.Wait()
}

type servers []*node

// startServers runs a lone server, or a cluster. limits are keys of the jetstream block.
func startServers(t testing.TB, count int, limits string) (all servers) {
	dir := t.TempDir()
	own := filepath.Join(dir, "robustgd.toml")
	must.OK(t, os.WriteFile(own, []byte("store = 'jetstream'\nnats.url = 'any'\n"+modelTable("m", 1)), 0o600))
	args, users := []string{"permissions", "--config", own, "--monitor", "witness", "--evaluator", "judge"}, ""
	for _, name := range clientNames {
		args = append(args, "--client", name)
	}
	for _, name := range append([]string{"robustgd", "witness", "judge"}, clientNames...) {
		users += fmt.Sprintf("PASSWORD_%s: %q\n", name, password)
	}
	block, err := exec.Command(daemontest.Binary(t), args...).Output()
	must.OK(t, err)

	must.OK(t, os.WriteFile(filepath.Join(dir, "users.conf"), append([]byte(users), block...), 0o600))
	cert, key := writeFile(t, certificate.cert), writeFile(t, certificate.key)

	var routes []string
	for range count {
		routes = append(routes, "nats://"+daemontest.FreeAddress(t))
	}
	for i := range count {
		n := &node{address: daemontest.FreeAddress(t), config: filepath.Join(dir, fmt.Sprint(i, ".conf"))}
		text := fromShippedConfig(t, map[string]any{
			"NAME": fmt.Sprint("n", i), "CLIENTS": n.address, "PEERS": strings.TrimPrefix(routes[i], "nats://"), "ROUTES": routes,
			"STORE": n.config + ".store", "CERT": cert, "KEY": key, "CA": cert,
		})
		text = strings.Replace(text, "jetstream {", fmt.Sprintf("log_file: %q\njetstream {\n%s", n.config+".log", limits), 1)
		if count == 1 {
			text = regexp.MustCompile(`(?ms)^(PEERS|ROUTES|CA) = .*?$|^cluster \{.*`).ReplaceAllString(text, "")
		}
		must.OK(t, os.WriteFile(n.config, []byte(text), 0o600))
		n.start(t)
		t.Cleanup(n.kill)
		all = append(all, n)
	}
	return all
}

// fromShippedConfig returns the config that users are given, with other values in its variables.
func fromShippedConfig(t testing.TB, variables map[string]any) string {
	text, err := os.ReadFile("../../systemd/nats-cluster.conf")
	must.OK(t, err)
	for name, value := range variables {
		quoted, err := json.Marshal(value)
		must.OK(t, err)
		text = regexp.MustCompile(`(?m)^`+name+` = .*`).ReplaceAllLiteral(text, fmt.Appendf(nil, "%s = %s", name, quoted))
	}
	if version, _ := exec.Command(*serverPath, "--version").Output(); bytes.Contains(version, []byte("v2.9.")) {
		text = bytes.Replace(text, []byte("sync_interval"), []byte("# sync_interval"), 1)
	}
	return string(text)
}

// certificate is every server's, and its own CA.
var certificate = func() (c struct{ cert, key string }) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().AddDate(1, 0, 0), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(certErr, keyErr); err != nil {
		panic(err)
	}
	c.cert = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))
	c.key = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	return c
}()

func writeFile(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	must.OK(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (s servers) url() string {
	var addresses []string
	for _, n := range s {
		addresses = append(addresses, n.address)
	}
	return strings.Join(addresses, ",")
}

func credentials(url, user string) transport.Credentials {
	return transport.Credentials{URL: url, User: user, Password: password, CA: certificate.cert}
}

// connect logs in as the daemon's user, and stays until the test ends.
func connect(t testing.TB, url string) *nats.Conn {
	conn, err := nats.Connect(url, append(transport.Persistent(), nats.UserInfo("robustgd", password), nats.ReconnectWait(50*time.Millisecond),
		nats.RootCAs(writeFile(t, certificate.cert)), nats.CustomInboxPrefix(transport.InboxPrefix(admin.User)))...)
	must.OK(t, err)
	t.Cleanup(conn.Close)
	daemontest.Eventually(t, "a server is up", conn.IsConnected)
	return conn
}

// streamInfo waits until the stream has a leader, and its copies have caught up.
func streamInfo(t testing.TB, conn *nats.Conn) (info *jetstream.StreamInfo) {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Second))
	must.OK(t, err)
	daemontest.Eventually(t, "the stream is healthy", func() bool {
		stream, err := js.Stream(t.Context(), cluster.StreamName)
		if err != nil {
			return false
		}
		info = stream.CachedInfo()
		return info.Config.Replicas == 1 || info.Cluster.Leader != "" &&
			!slices.ContainsFunc(info.Cluster.Replicas, func(p *jetstream.PeerInfo) bool { return p.Offline || p.Active > time.Second || p.Lag > 100 })
	})
	return info
}

// modelTable makes every round wait for all clients, so that its result does not depend on timing.
func modelTable(name string, size int) string {
	return fmt.Sprintf("[model.%s]\nsize = %d\nclients = 5\nmin_clients = 5\noptimizer = {method = 'agd', step = 0.1}\nbudget.window = 20\n", name, size)
}

// configFor returns a whole config on the servers at url.
func configFor(t testing.TB, store, url, models string) string {
	return fmt.Sprintf("store = %q\nnats = {url = %q, user = 'robustgd', password_file = %q, ca = %q}\n%s",
		store, url, writeFile(t, password), writeFile(t, certificate.cert), models)
}

// command runs the built binary on a config, in a folder that no daemon knows, and returns all that it printed.
func command(t testing.TB, toml string, args ...string) (string, error) {
	path := filepath.Join(t.TempDir(), "robustgd.toml")
	must.OK(t, os.WriteFile(path, []byte(toml), 0o600))
	out, err := exec.Command(daemontest.Binary(t), append(args, "--config", path)...).CombinedOutput()
	return string(out), err
}

func expectCommand(t testing.TB, toml string, succeeds bool, want string, args ...string) {
	t.Helper()
	if out, err := command(t, toml, args...); (err == nil) != succeeds || !strings.Contains(out, want) {
		t.Fatalf("%v: %v\n%s", args, err, out)
	}
}
