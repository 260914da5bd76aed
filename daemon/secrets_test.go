package daemon_test

import (
	"bufio"
	"fmt"
	"net"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

// The server lists a connection under its nkey if it gave one, so a revocation would not find it.
func TestNobodyLogsInUnderASecondName(t *testing.T) {
	d := daemontest.Start(t, guarded)
	creds := d.Enrol("a", transport.RoleClient)
	for nkey, want := range map[string]string{"": "PONG", "b": "-ERR 'Authorization Violation'"} {
		conn, err := net.Dial("tcp", d.Config.NATS.Listen)
		must.OK(t, err)
		lines := bufio.NewScanner(conn)
		lines.Scan() // the server's INFO
		fmt.Fprintf(conn, `CONNECT {"verbose": false, "user": "a", "pass": %q, "nkey": %q}`+"\r\nPING\r\n", creds.Password, nkey)
		if lines.Scan(); lines.Text() != want {
			t.Errorf("with the nkey %q the answer is %q", nkey, lines.Text())
		}
		must.OK(t, conn.Close())
	}
}

func TestATokenInTheURLIsNotLogged(t *testing.T) {
	const token = "the-token"
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: token, NoSigs: true})
	must.OK(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	daemontest.Eventually(t, "the server listens", func() bool { return s.Addr() != nil })

	d := daemontest.Start(t, fmt.Sprintf("nats.url = 'nats://%s@%s'\n", token, s.Addr())+guarded)
	if expectNoSecret(t, d, token); d.Await("ready")["url"] != s.ClientURL() {
		t.Fatalf("logged %v", d.Await("ready"))
	}
}
