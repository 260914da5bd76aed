package web_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/transport"
)

const (
	onLoopback = "[http]\nlisten = '127.0.0.1:0'\n"
	anonymous  = "[nats]\nanonymous = true\n"
)

// model is a table for a model of two values and five clients.
func model(name string) string {
	return "[model." + name + "]\nsize = 2\nclients = 5\nmin_clients = 5\noptimizer.step = 0.1\nbudget.scale = 1\n"
}

// site returns the address that the daemon last bound.
func site(d *daemontest.Daemon) string {
	lines := d.Log.Events("ready")
	return lines[len(lines)-1]["http"].(string)
}

type answer struct {
	status int
	header http.Header
	body   string
}

func fetch(t *testing.T, client *http.Client, url string, changes ...func(*http.Request)) answer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, change := range changes {
		change(request)
	}
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return answer{response.StatusCode, response.Header, string(body)}
}

func get(t *testing.T, d *daemontest.Daemon, path string) answer {
	t.Helper()
	return fetch(t, http.DefaultClient, site(d)+path)
}

// awaitLines waits until one scrape has all these samples, given without their prefix.
func awaitLines(t *testing.T, d *daemontest.Daemon, lines ...string) {
	t.Helper()
	var missing []string
	defer func() {
		if len(missing) > 0 {
			t.Logf("missing: %q", missing)
		}
	}()
	daemontest.Eventually(t, "the metrics are as expected", func() bool {
		body := get(t, d, "/metrics").body
		missing = nil
		for _, line := range lines {
			if !strings.Contains(body, "\nrobustgd_"+line+"\n") {
				missing = append(missing, line)
			}
		}
		return len(missing) == 0
	})
}

// fleet speaks for any client of the model m, in an anonymous daemon.
type fleet struct {
	t    *testing.T
	conn *nats.Conn
}

func newFleet(t *testing.T, d *daemontest.Daemon) fleet {
	t.Helper()
	conn, err := nats.Connect(d.URL(), nats.NoReconnect())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return fleet{t, conn}
}

func (f fleet) send(client, gradient string) {
	f.t.Helper()
	if _, err := f.conn.Request(transport.Grad.ClientSubject("m", client), []byte(gradient), time.Minute); err != nil {
		f.t.Fatal(err)
	}
}

// round fills one with four honest gradients and mallory's.
func (f fleet) round(mallory string) {
	f.t.Helper()
	for client, gradient := range map[string]string{"a": "[1,0.1]", "b": "[0.9,0.2]", "c": "[1.1,0]", "d": "[1,-0.1]", "mallory": mallory} {
		f.send(client, `{"loss":0.5,"grad":`+gradient+`}`)
	}
}

const honest, hostile = "[0.8,0]", "[1e9,1e9]"
