package broker

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheServerStillHasWhatTapUses(t *testing.T) {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/nats-io/nats-server/v2/server").Output()
	check(t, err)
	for file, declaration := range map[string]string{
		"events.go":   "type msgHandler func(sub *subscription, client *client, acc *Account, subject, reply string, rmsg []byte)",
		"accounts.go": "func (a *Account) subscribeInternal(subject string, cb msgHandler) (*subscription, error)",
		"client.go":   "func (c *client) msgParts(data []byte) (hdr []byte, msg []byte)",
	} {
		source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), file))
		if check(t, err); !strings.Contains(string(source), declaration) {
			t.Errorf("%s no longer has %q; bring tap.go up to date", file, declaration)
		}
	}
}

func TestTapGetsExactlyWhatWasSent(t *testing.T) {
	b, err := Start(Options{Listen: "127.0.0.1:0", Anonymous: true, Log: zap.NewNop()})
	check(t, err)
	defer b.Stop()
	got := make(chan string, 8)
	stop, err := b.Tap("t.*", func(subject, reply string, data []byte) { got <- fmt.Sprintf("%s %s %q", subject, reply, data) })
	check(t, err)
	nc, err := nats.Connect(b.Addr().String())
	check(t, err)
	defer nc.Close()

	large := strings.Repeat("x", 500_000)
	for _, m := range []*nats.Msg{
		{Subject: "t.empty"},
		{Subject: "t.line", Reply: "back", Data: []byte("a\r\n")},
		{Subject: "t.headers", Header: nats.Header{"K": {"v"}}, Data: []byte("b")},
		{Subject: "t.large", Data: []byte(large)},
	} {
		check(t, nc.PublishMsg(m))
		if got, want := <-got, fmt.Sprintf("%s %s %q", m.Subject, m.Reply, m.Data); got != want {
			t.Errorf("got %.60s, want %.60s", got, want)
		}
	}
	stop()
	check(t, nc.Publish("t.late", nil))
	if check(t, nc.Flush()); len(got) > 0 {
		t.Error("a message came after stop")
	}
}
