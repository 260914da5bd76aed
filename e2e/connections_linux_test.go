package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

// rawNATS is a connection that reads only when it is told to.
type rawNATS struct {
	*net.TCPConn
	in *bufio.Reader
}

// logIn returns once the broker has acted on the login and the lines.
func logIn(t *testing.T, creds transport.Credentials, lines string) rawNATS {
	conn, err := net.Dial("tcp", strings.TrimPrefix(creds.URL, "nats://"))
	must.OK(t, err)
	t.Cleanup(func() { conn.Close() })
	c := rawNATS{conn.(*net.TCPConn), bufio.NewReader(conn)}
	fmt.Fprintf(c, "CONNECT {\"verbose\":false,\"user\":%q,\"pass\":%q}\r\n%s", creds.User, creds.Password, lines)
	c.isOpen()
	return c
}

func (c rawNATS) isOpen() bool {
	_, err := io.WriteString(c, "PING\r\n")
	for line := ""; err == nil && line != "PONG\r\n"; {
		line, err = c.in.ReadString('\n')
	}
	return err == nil
}

func subscriptions(n int, subject func(i int) string) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, "SUB %s %d\r\n", subject(i), i)
	}
	return lines.String()
}

func TestAUserHoldsNoMoreConnectionsThanCheckCounts(t *testing.T) {
	t.Parallel()
	d := prepare(t, "", "size = 1\nclients = 3\noptimizer.step = 1")
	process := d.Serve()
	check := func() (report struct {
		Connections int
		Bytes       int64 `json:"memory_bytes"`
	},
	) {
		must.OK(t, json.Unmarshal([]byte(d.Command("check", "--json")), &report))
		return report
	}
	for role, limit := range map[transport.Role]int{transport.RoleClient: 1, transport.RoleMonitor: 64, transport.RoleRelay: 70} {
		before := check()
		creds := d.Enrol(string(role), role)
		if after := check(); after.Connections-before.Connections != limit || after.Bytes <= before.Bytes {
			t.Errorf("a %s takes check from %+v to %+v", role, before, after)
		}
		kept := logIn(t, creds, "")
		for range limit - 1 { // those that have ended take no place
			c := logIn(t, creds, "")
			must.OK(t, c.CloseWrite())
			_, _ = io.Copy(io.Discard, c)
		}
		all := []rawNATS{kept}
		for len(all) < limit+2 {
			if !kept.isOpen() && len(all) <= limit {
				t.Fatalf("a %s lost one of %d connections", role, len(all))
			}
			all = append(all, logIn(t, creds, ""))
		}
		for i, c := range all {
			if want := i >= len(all)-limit; c.isOpen() != want {
				t.Errorf("connection %d of a %s: open is %v", i, role, !want)
			}
			fmt.Fprintf(c, "PUB robustgd.m.info.%s 1048576\r\n%s", role, make([]byte, 1<<20-1))
		}
	}
	if peak, most := int64(measure(t, process).peakRSS), check().Bytes; peak > most {
		t.Errorf("%d MB at the peak, where check says %d", peak/1e6, most/1e6)
	}
}

func TestDuplicateSubscriptionsDoNotMultiplyABroadcast(t *testing.T) {
	t.Parallel()
	const size = 60_000
	d := prepare(t, "anonymous = true", fmt.Sprintf("size = %d\nclients = 1\noptimizer.step = 0.01", size))
	process := d.Serve()
	anyone := transport.Credentials{URL: d.URL()}
	for range 40 {
		logIn(t, anyone, subscriptions(64, func(int) string { return "robustgd.m.params" }))
	}
	overlapping := logIn(t, anyone, "SUB robustgd.m.params 1\r\nSUB robustgd.*.params 2\r\nSUB robustgd.m.* 3\r\n")
	p := dial(t, d)
	params := p.Watch("m.params")
	must.OK(t, send(p, "c", 0, slices.Repeat([]float32{1}, size)))
	p.AwaitRound(params, 1)
	checkMemory(t, d, process)
	if !overlapping.isOpen() {
		t.Error("a few overlapping subscriptions were taken for duplicates")
	}
}

func TestDuplicateSubscriptionsDoNotMultiplyReplies(t *testing.T) {
	t.Parallel()
	d := prepare(t, "anonymous = true", "size = 60_000\nclients = 1\noptimizer.step = 0.01")
	process := d.Serve()
	const clients = 40
	var all []rawNATS
	for i := range clients {
		lines := subscriptions(64, func(int) string { return fmt.Sprint("robustgd.m.reply.c", i) })
		if i%4 > 0 { // a wildcard hides the others from the server's count
			lines += fmt.Sprintf("SUB robustgd.*.reply.c%d w\r\n", i)
		}
		all = append(all, logIn(t, transport.Credentials{URL: d.URL()}, lines))
	}
	for i, c := range all {
		fmt.Fprintf(c, "PUB robustgd.m.get.c%d 0\r\n\r\n", i)
	}
	daemontest.Eventually(t, "each request is handled", func() bool { return d.Status("m").KnownClients == clients })
	checkMemory(t, d, process)
}

func TestEndlessSubscriptionsAreCut(t *testing.T) {
	t.Parallel()
	d := prepare(t, "anonymous = true", "size = 1\nclients = 1\noptimizer.step = 1")
	d.Serve()
	anyone, long := transport.Credentials{URL: d.URL()}, strings.Repeat("x", 3000)
	modest := logIn(t, anyone, subscriptions(256, func(i int) string { return fmt.Sprint("modest.", i) }))
	greedy := logIn(t, anyone, subscriptions(4000, func(i int) string { return fmt.Sprint(long, i) }))
	daemontest.Eventually(t, "the connection with most is cut", func() bool { return !greedy.isOpen() })
	if !modest.isOpen() {
		t.Error("the connection with few subscriptions was cut")
	}
}

// fillQueue has the broker queue about so many megabytes of errors for a client, without the daemon sending any.
func fillQueue(c rawNATS, megabytes int) {
	forbidden := fmt.Sprintf("PUB %s 0\r\n\r\n", strings.Repeat("x", 4000))
	_, _ = io.WriteString(c, strings.Repeat(forbidden, 250*megabytes)) // it may be cut meanwhile
}

func TestQueuesThatClientsFillByThemselvesAreCut(t *testing.T) {
	t.Parallel()
	d := prepare(t, "", "size = 1\nclients = 1\noptimizer.step = 1")
	d.Serve()
	for i := range 5 {
		fillQueue(logIn(t, d.Enrol(fmt.Sprint("c", i), transport.RoleClient), ""), 12)
	}
	conn := d.Admin()
	defer conn.Close()
	daemontest.Eventually(t, "one of them is cut", func() bool {
		users, err := conn.Clients(t.Context())
		must.OK(t, err)
		return slices.ContainsFunc(users, func(u admin.Enrolled) bool { return !u.Connected })
	})
}

func TestAClosedConnectionLosesItsQueue(t *testing.T) {
	t.Parallel()
	d := prepare(t, "", "size = 1\nclients = 1\noptimizer.step = 1")
	d.Serve()
	c := logIn(t, d.Enrol("c", transport.RoleClient), "")
	fillQueue(c, 12)
	// The broker hangs up on a line that is not NATS. Writes then fail only once it has let go of the socket.
	must.OK(t, c.SetWriteDeadline(time.Now().Add(20*time.Second))) // short of the broker's own deadline
	var err error
	for ; err == nil; time.Sleep(10 * time.Millisecond) {
		_, err = io.WriteString(c, "?\r\n")
	}
	if strings.Contains(err.Error(), "timeout") {
		t.Fatal(err)
	}
}
