package httpapi_test

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

func TestARoundIsOneRequestBesideAClientOnNATS(t *testing.T) {
	for _, size := range []int{3, large} {
		d := start(t, "", size, 2)
		a, b := enrol(t, d, "a", transport.RoleClient), daemontest.Dial(t, d.Enrol("b", transport.RoleClient))
		a.do("params", nil).expectParams(0, 0)
		for round := range uint64(3) {
			next := a.later("grad?next", whole(round, size, 1))
			b.Ask("m.info.b", nil)
			must.OK(t, b.Publish("robustgd.m.grad.b", whole(round, size, 3)))
			(<-next).expectParams(round+1, -2*float32(round+1))
		}
	}
}

func TestParamsInEveryForm(t *testing.T) {
	d := start(t, "", large, 1)
	a := enrol(t, d, "a", transport.RoleClient)
	waiting := a.later("params?after=0", nil)
	a.do("grad", whole(0, large, 1)).expect(200, "")
	(<-waiting).expectParams(1, -1)
	a.do("params?round=0", nil).expectParams(0, 0)

	var info transport.ModelInfo
	must.OK(t, json.Unmarshal(a.do("info", nil).body, &info))
	if got := a.do("params?after=0&lineage="+info.Lineage, nil); info.Size != large || got.Header.Get("Robustgd-Lineage") != info.Lineage {
		t.Errorf("the info is %+v, and the headers are %v", info, got.Header)
	}
	if got := string(a.do("params?format=json&offset=7&count=2", nil).body); got != `{"round":1,"params":[-1,-1],"offset":7,"size":200000}` {
		t.Error(got)
	}
	var all transport.JSONParams
	if must.OK(t, json.Unmarshal(a.do("params?format=json", nil).body, &all)); !slices.Equal(all.Params, slices.Repeat([]float32{-1}, large)) {
		t.Errorf("%d values in JSON", len(all.Params))
	}
	if f, why := transport.ParseFrame(a.do("params?offset=100", nil).body); why != nil || f.Offset != 100 || len(f.Values) != large-100 {
		t.Errorf("%d values from %d: %v", len(f.Values), f.Offset, why)
	}
}

func TestRefusalsHaveTheirCodes(t *testing.T) {
	for _, size := range []int{3, large} {
		d := start(t, "", size, 2)
		a := enrol(t, d, "a", transport.RoleClient)
		damaged := whole(0, size, 1)
		damaged[40] ^= 1
		otherSize := whole(0, size, 1)
		otherSize[18] ^= 4 // damage in the header is no offence either
		otherLineage := transport.Frame{Lineage: transport.LineageTag("other"), Total: size, Values: make([]float32, size)}.Append(nil)
		for _, c := range []struct {
			path   string
			body   []byte
			status int
			code   refusal.Code
		}{
			{"grad", []byte{}, 400, refusal.Malformed},
			{"grad", []byte("[1, 2]"), 400, refusal.WrongSize},
			{"grad", whole(0, size+1, 1), 400, refusal.WrongSize},
			{"grad", whole(0, size, float32(math.NaN())), 400, refusal.NonFinite},
			{"grad", damaged, 400, refusal.Checksum},
			{"grad", otherSize, 400, refusal.Checksum},
			{"grad", whole(0, 3*large, 1), 413, refusal.TooLarge},
			{"grad", bytes.Repeat([]byte(" "), 32*size+100_000), 413, refusal.TooLarge},
			{"grad?next", whole(1, size, 1), 409, refusal.Future},
			{"grad", otherLineage, 409, refusal.Stale},
			{"grad", frame(0, size, 2, size, 1), 409, refusal.OutOfOrder},
			{"grad", whole(0, size, 1), 200, ""},
			{"grad", whole(0, size, 1), 409, refusal.Duplicate},
			{"params?round=x", nil, 400, refusal.Malformed},
			{"params?round=1", nil, 409, refusal.Future},
			{"params?offset=999999", nil, 400, refusal.WrongSize},
			{"params?after=0&lineage=other", nil, 409, refusal.Stale},
			{"params?client=a.b", nil, 400, refusal.Malformed},
			{"../other/info", nil, 404, refusal.UnknownModel},
		} {
			t.Log(size, c.path, c.code)
			a.do(c.path, c.body).expect(c.status, c.code)
		}
	}
}

func TestCredentialsAllowWhatTheyDoOnNATS(t *testing.T) {
	d := daemontest.Start(t, "[http]\nlisten = '127.0.0.1:0'\ntls = true\n[model.m]\nsize = 1\nclients = 9\nreference = 'ref'\naggregator = 'fltrust'\n"+
		"optimizer.step = 1\n[model.other]\nsize = 1\nclients = 1\noptimizer.step = 1")
	a := enrol(t, d, "a", transport.RoleClient)
	secure, err := a.TLS(x509.NewCertPool())
	must.OK(t, err)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: secure}}
	defer client.CloseIdleConnections()
	if a.CA != "" {
		t.Error("the credentials have a ca, which makes a client demand TLS on NATS")
	}
	daemontest.Dial(t, a.Credentials).Params("m", "a")
	relay, monitor := enrol(t, d, "relay", transport.RoleRelay), enrol(t, d, "monitor", transport.RoleMonitor)
	wrong, nobody := a, a
	wrong.Password, nobody.User = relay.Password, ""
	for _, c := range []struct {
		user
		query       string
		reads, send int
	}{
		{a, "", 200, 200}, {a, "?client=b", 403, 403}, {wrong, "", 401, 401}, {nobody, "?client=a", 401, 401},
		{relay, "?client=b", 200, 200}, {relay, "?client=ref", 403, 403}, {monitor, "", 200, 403},
		{enrol(t, d, "elsewhere", transport.RoleClient, "other"), "", 403, 403},
	} {
		c.client = client
		if reads, send := c.do("params"+c.query, nil).StatusCode, c.do("grad"+c.query, []byte("[1]")).StatusCode; reads != c.reads || send != c.send {
			t.Errorf("%s%s: got %d and %d, want %d and %d", c.User, c.query, reads, send, c.reads, c.send)
		}
	}
	if _, awaited := d.Status("m").Clients["monitor"]; awaited {
		t.Error("a monitor that read the parameters is taken for a client")
	}
}

func TestARevokedClientGetsNothingMoreInOrOut(t *testing.T) {
	d := start(t, "", large, 2)
	waiter, sender := enrol(t, d, "waiter", transport.RoleClient), enrol(t, d, "sender", transport.RoleClient)
	next, gradient := waiter.later("grad?next", whole(0, large, 1)), whole(0, large, 100)
	upload := sender.begin("POST /v1/m/grad", gradient, 1000)
	awaitGradients(t, d, 1)
	awaitClient(t, d, "sender")
	conn := d.Admin()
	defer conn.Close()
	for _, name := range []string{"waiter", "sender"} {
		_, err := conn.Enrol(t.Context(), admin.ClientsRequest{Action: admin.Revoke, Name: name})
		must.OK(t, err)
	}
	_, err := upload.Write(gradient[1000:])
	must.OK(t, err)
	if r, err := sender.finish(upload); err != nil || r.StatusCode == http.StatusOK {
		t.Fatalf("%v: %s", err, r.body)
	}
	enrol(t, d, "honest", transport.RoleClient).do("grad?next", whole(0, large, 1)).expectParams(1, -1)
	(<-next).expect(401, refusal.Failed)
}

func TestAnAnonymousDaemonTakesNamesButNoWebPage(t *testing.T) {
	d := start(t, "anonymous = true", 1, 1)
	u := user{transport.Credentials{HTTP: d.Await("ready")["http"].(string)}, t, http.DefaultClient}
	u.do("params", nil).expectParams(0, 0)
	u.do("grad", []byte("[1]")).expect(400, refusal.Malformed)
	for _, header := range [][]string{{"Origin", "https://site.example"}, {"Host", "site.example"}} {
		if r := u.do("grad?client=a", []byte("[1]"), header...); r.StatusCode != http.StatusForbidden {
			t.Errorf("with %v: %d", header, r.StatusCode)
		}
	}
	if got := string(u.do("grad?client=a&next&format=json", []byte("[1]")).body); got != `{"round":1,"params":[-1]}` {
		t.Error(got)
	}
	if clients := d.Status("m").Clients; len(clients) != 1 {
		t.Errorf("the clients are %v", clients)
	}
}

func TestAnUploadResumesAfterACut(t *testing.T) {
	const half = large / 2
	d := start(t, "", large, 1)
	a := enrol(t, d, "a", transport.RoleClient)
	if got := a.do("grad?next", frame(0, large, 0, half, 1)).expect(200, ""); got.Received != half {
		t.Fatal(got)
	}
	// One connection breaks, and one just falls silent. What they carried must not count.
	a.begin("POST /v1/m/grad", frame(0, large, half, large, 9), half).Close()
	silent := a.begin("POST /v1/m/grad", frame(0, large, half, large, 9), half)
	daemontest.Eventually(t, "the silent upload is superseded", func() bool {
		if got := a.do("grad", frame(0, large, half+1, large, 1)).expect(409, refusal.OutOfOrder); got.Received != half {
			t.Fatal(got)
		}
		return isAnswered(silent)
	})
	a.do("grad?next", frame(0, large, half, large, 1)).expectParams(1, -1)
}

func TestARequestThatBrokeOffDoesNotEndItsOwnRetry(t *testing.T) {
	d := start(t, "", large, 1)
	a, body := enrol(t, d, "a", transport.RoleClient), whole(0, large, 1)
	late := a.dial()
	retry := a.begin("POST /v1/m/grad", body, 1000)
	awaitClient(t, d, "a")
	began := time.Now()
	a.beginOn(late, "POST /v1/m/grad", body, 1000).Close()
	if isAnswered(retry) && time.Since(began) < time.Second { // after that, the retry may be taken for dead
		t.Error("the retry was ended")
	}
}

func TestADownloadResumesAfterItsRound(t *testing.T) {
	d := start(t, "", large, 1)
	slow, quick := enrol(t, d, "slow", transport.RoleClient), enrol(t, d, "quick", transport.RoleClient)
	first := slow.do("params", nil, "Range", "bytes=0-999")
	for round := range uint64(5) {
		quick.do("grad?next", whole(round, large, 1)).expectParams(round+1, -float32(round+1))
	}
	resume := []string{"Range", "bytes=1000-", "If-Range", first.Header.Get("ETag")}
	rest := slow.do("params?round=0&lineage="+first.Header.Get("Robustgd-Lineage"), nil, resume...)
	rest.body = append(first.body, rest.body...)
	rest.expectParams(0, 0)
	slow.do("params", nil, resume...).expectParams(5, -5) // never the rest of another round
}

func TestSlowAndFloodingClientsHarmOnlyThemselves(t *testing.T) {
	const size = 2_000_000 // more than a socket's buffers take
	d := daemontest.Start(t, fmt.Sprintf("[http]\nlisten = '127.0.0.1:0'\n[model.m]\nsize = %d\nclients = 1\naggregator = 'mean'\noptimizer = {method = 'gd', eta = 1}", size))
	honest, bad := enrol(t, d, "honest", transport.RoleClient), enrol(t, d, "bad", transport.RoleClient)
	bad.begin("POST /v1/m/grad", whole(0, size, 9), 1000)
	awaitClient(t, d, "bad")
	var unread []net.Conn
	for round := range uint64(6) {
		unread = append(unread, bad.begin("GET /v1/m/params", nil, 0))
		daemontest.Eventually(t, "the download begins", func() bool { return isAnswered(unread[round]) })
		honest.do("grad?next", whole(round, size, 1)).expectParams(round+1, -float32(round+1))
	}
	if n, _ := io.Copy(io.Discard, unread[0]); n >= 4*size {
		t.Error("the daemon kept the oldest round for a client that did not read")
	}

	daemontest.Eventually(t, "the flood is refused", func() bool { return bad.do("params", nil).StatusCode == http.StatusServiceUnavailable })
	honest.do("grad?next", whole(6, size, 1)).expectParams(7, -7)
}

func TestStrangersWhoHoldConnectionsKeepNobodyOut(t *testing.T) {
	d := start(t, "", 1, 2)
	a, b := enrol(t, d, "a", transport.RoleClient), enrol(t, d, "b", transport.RoleClient)
	next := a.later("grad?next", []byte("[1]"))
	awaitGradients(t, d, 1)
	var strangers []net.Conn
	for range 1200 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(a.HTTP, "http://"))
		must.OK(t, err)
		defer conn.Close()
		strangers = append(strangers, conn)
	}
	b.do("grad?next", []byte("[1]")).expectParams(1, -1)
	(<-next).expectParams(1, -1)
	if !isAnswered(strangers[0]) || isAnswered(strangers[len(strangers)-1]) {
		t.Error("the oldest stranger is still connected, or the newest is not")
	}
}

func TestAClientsRefusedUploadsKeepNobodyOut(t *testing.T) {
	d := start(t, "", 1, 1)
	a, b := enrol(t, d, "a", transport.RoleClient), enrol(t, d, "b", transport.RoleClient)
	login := base64.StdEncoding.EncodeToString([]byte(a.User + ":" + a.Password))
	for range 1100 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(a.HTTP, "http://"))
		must.OK(t, err)
		defer conn.Close()
		fmt.Fprintf(conn, "POST /v1/misspelt/grad HTTP/1.1\r\nHost: h\r\nAuthorization: Basic %s\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n", login)
		_, _ = conn.Read(make([]byte, 1)) // once the daemon waits for the body, or has hung up
	}
	b.do("grad?next", []byte("[1]")).expectParams(1, -1)
}

func TestAStopAnswersThoseWhoWait(t *testing.T) {
	d := start(t, "", 1, 2)
	next := enrol(t, d, "a", transport.RoleClient).later("grad?next", []byte("[1]"))
	awaitGradients(t, d, 1)
	d.Stop()
	(<-next).expect(200, "")
}
