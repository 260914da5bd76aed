package cluster_test

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

func TestQuarantinesAlertsAndCheckpointsMoveWithTheModel(t *testing.T) {
	t.Parallel()
	url := startServers(t, 1, "").url()
	tables := strings.Replace(modelTable("m", 50), "min_clients = 5", "min_clients = 4", 1) + "budget.on_suspect = 'quarantine'\nrounds = 145\n"
	onFiles, shared := fmt.Sprintf("state_dir = %q\n", t.TempDir())+configFor(t, "files", url, tables), configFor(t, "jetstream", url, tables)
	backup := filepath.Join(t.TempDir(), "backup.tar.gz")
	expectState := func(toml string) {
		t.Helper()
		expectCommand(t, toml, true, "quarantined", "status")
		expectCommand(t, toml, true, "140 (before the charges)", "status", "m")
		expectCommand(t, toml, true, "client_quarantined", "alerts")
	}

	single := daemontest.Start(t, onFiles)
	f := startFleet(t, url, "m", 0)
	single.Await("finished")
	f.stop()
	expectCommand(t, onFiles, true, "Wrote", "backup", "--out", backup)
	raised := strings.Count(single.Log.String(), "alert_id")
	single.Stop()
	expectCommand(t, shared, false, "not running on any machine", "status")
	expectCommand(t, shared, true, "Restored m", "restore", backup)
	expectCommand(t, shared, false, "--force", "restore", backup)
	expectCommand(t, shared, true, "at round 145", "export", "m", "--out", filepath.Join(t.TempDir(), "m.npy"))

	first := daemontest.New(t, shared)
	leader := first.Serve()
	second := daemontest.Start(t, shared)
	first.Await("leading")
	second.Await("standing_by")
	expectCommand(t, shared, true, "led by", "status")
	expectCommand(t, shared, false, "a daemon is running", "restore", backup, "--force")
	expectCommand(t, shared, false, `no model "other"; the daemon has m`, "status", "other")
	if answer := daemontest.Dial(t, credentials(url, "a")).Say("other.info.a", ""); answer.Code != refusal.UnknownModel {
		t.Fatal(answer)
	}

	_ = leader.End(syscall.SIGKILL)
	expectState(shared) // which waits for the takeover
	expectCommand(t, shared, true, "round 146 is open, on the model of round 140", "rollback", "m")
	if id := second.Await("rolled_back")["alert_id"].(float64); id <= float64(raised+1) { // the empty stream could not know that there were no more
		t.Fatalf("alert %v follows %d", id, raised)
	}
	expectCommand(t, shared, true, "Wrote", "backup", "--out", backup)
	second.Stop()
	expectCommand(t, onFiles, true, "Restored m", "restore", backup, "--force")
	single.Start()
	expectState(onFiles)
	expectCommand(t, onFiles, true, "rolled_back", "alerts")
}

func TestModelsSpreadAndOnlyTheirLeadersHearGradients(t *testing.T) {
	t.Parallel()
	url, tables := startServers(t, 1, "").url(), ""
	for i := range 4 {
		tables += modelTable(fmt.Sprint("m", i), 1)
	}
	toml := configFor(t, "jetstream", url, tables)
	first, second := daemontest.Start(t, toml), daemontest.Start(t, toml)
	daemontest.Eventually(t, "each leads two", func() bool { return len(second.Log.Events("leading")) == 2 })

	for _, d := range []*daemontest.Daemon{first, second} {
		if verdict := d.Reload(toml + modelTable("added", 1)); verdict["event"] != "reloaded" {
			t.Fatal(verdict)
		}
	}
	p := daemontest.Dial(t, credentials(url, "a"))
	for _, model := range []string{"m0", "m1", "m2", "m3", "added"} {
		if answer := p.Say(model+".grad.a", "[1]"); !answer.OK {
			t.Fatal(model, answer)
		}
	}
	if handed := len(first.Log.Events("standing_by")); handed != 2 {
		t.Fatalf("%d were handed over", handed)
	}

	// With no leader left, the server finds nobody who listens for gradients, though a daemon is there.
	for _, d := range []*daemontest.Daemon{first, second} {
		d.Reload(configFor(t, "jetstream", url, modelTable("m0", 1)))
	}
	if _, err := p.Request(transport.Grad.ClientSubject("m1", "a"), []byte("[1]"), time.Minute); !errors.Is(err, nats.ErrNoResponders) {
		t.Fatal(err)
	}
}

func TestAStandbyWithAWrongConfigDoesNotStart(t *testing.T) {
	t.Parallel()
	url := startServers(t, 1, "").url()
	daemontest.Start(t, configFor(t, "jetstream", url, modelTable("m", 4)))
	if err := <-daemontest.New(t, configFor(t, "jetstream", url, modelTable("m", 5))).Launch(); err == nil || !strings.Contains(err.Error(), "has 4 values, but the config's has 5") {
		t.Fatal(err)
	}
}

func TestAFullStoreIsAnErrorAndNothingIsPublished(t *testing.T) {
	t.Parallel()
	lone := startServers(t, 1, "max_file_store: 1MB")
	connect(t, lone.url())
	p := daemontest.Dial(t, credentials(lone.url(), "witness"))
	published := p.Watch("m.params")
	d := daemontest.Start(t, configFor(t, "jetstream", lone.url(), modelTable("m", 1_000_000)+"[http]\nlisten = '127.0.0.1:0'"))
	line := d.Await("lead_failed")
	if pending, _, _ := published.Pending(); pending > 0 || !strings.Contains(line["msg"].(string), "JetStream refused") {
		t.Fatal(pending, line)
	}
	response, err := http.Get(fmt.Sprint(d.Await("http_listening")["http"], "/metrics"))
	must.OK(t, err)
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); !regexp.MustCompile(`\nrobustgd_lead_failures_total [1-9]`).Match(body) {
		t.Fatalf("the metrics do not show it: %v", err)
	}
}

func TestADaemonWaitsForJetStreamAndOutlivesIt(t *testing.T) {
	t.Parallel()
	lone := startServers(t, 1, "")
	lone[0].kill()
	d := daemontest.New(t, configFor(t, "jetstream", lone.url(), modelTable("m", 3)))
	ready := d.Launch()
	d.Await("not_ready")
	lone[0].start(t)
	must.OK(t, <-ready)
	f := startFleet(t, lone.url(), "m", time.Millisecond)
	f.awaitRound(t, 10)
	lone[0].kill()
	d.Await("deposed")
	lone[0].start(t)
	f.awaitRound(t, f.round()+10)
	if f.stop(); len(f.forks) > 0 || len(d.Log.Events("model_created")) != 1 {
		t.Fatal(f.forks)
	}
}

var long = flag.Bool("long", false, "also wait half a minute for a cluster to gather")

func TestAStreamGetsItsCopiesOnceTheServersAreThere(t *testing.T) {
	if !*long {
		t.Skip("it needs -long")
	}
	t.Parallel()
	nodes := startServers(t, 3, "")
	config, err := os.ReadFile(nodes[2].config)
	must.OK(t, err)
	restartThird := func(jetstream string) {
		nodes[2].kill()
		must.OK(t, os.WriteFile(nodes[2].config, []byte(strings.Replace(string(config), "jetstream {", jetstream, 1)), 0o600))
		nodes[2].start(t)
	}
	restartThird("jetstream {\nenabled: false")
	d := daemontest.New(t, configFor(t, "jetstream", nodes.url(), modelTable("m", 3)))
	ready := d.Launch()
	d.Await("store_at_risk")
	must.OK(t, <-ready)
	restartThird("jetstream {")
	d.Await("store_replicated")
	if copies := streamInfo(t, connect(t, nodes.url())).Config.Replicas; copies != 3 {
		t.Errorf("the stream has %d copies", copies)
	}
}

// The server goes back to an earlier copy of its files, as after a power cut without sync_interval.
func TestADaemonSaysWhenJetStreamHasLostWrites(t *testing.T) {
	t.Parallel()
	lone, earlier := startServers(t, 1, ""), t.TempDir()
	d := daemontest.New(t, configFor(t, "jetstream", lone.url(), modelTable("m", 3)))
	d.Start()
	files := lone[0].config + ".store"
	lone[0].kill()
	must.OK(t, os.CopyFS(earlier, os.DirFS(files)))
	d.Await("deposed")
	lone[0].start(t)
	f := startFleet(t, lone.url(), "m", time.Millisecond)
	f.awaitRound(t, 50)
	f.stop()
	if len(d.Log.Events("store_went_back")) > 0 {
		t.Error("a mere kill counts as a loss")
	}
	lone[0].kill()
	must.OK(t, errors.Join(os.RemoveAll(files), os.CopyFS(files, os.DirFS(earlier))))
	lone[0].start(t)
	d.Await("store_went_back")
}

func TestAFrozenLeaderWakesToSilence(t *testing.T) {
	t.Parallel()
	url := startServers(t, 1, "").url()
	toml := configFor(t, "jetstream", url, "[model.m]\nsize = 1\nclients = 1\noptimizer.step = 1\n")
	first := daemontest.New(t, toml)
	frozen := first.Serve()
	first.Await("leading")
	second := daemontest.Start(t, toml)
	p := daemontest.Dial(t, credentials(url, "a"))
	answers, published := p.Watch("m.reply.a"), p.Watch("m.params")

	must.OK(t, frozen.Signal(syscall.SIGSTOP))
	daemontest.Eventually(t, "the leader is missed", func() bool {
		reply, err := p.Request("robustgd.m.info.a", nil, 100*time.Millisecond)
		return err == nil && strings.Contains(string(reply.Data), `"busy"`) || len(second.Log.Events("leading")) > 0
	})
	must.OK(t, errors.Join(p.Publish("robustgd.m.grad.a", []byte(`{"round": 0, "grad": [1]}`)), p.Flush()))
	second.Await("leading")
	byNewLeader := int(second.Status("m").Round) // it may have been quick enough to hear that gradient too
	must.OK(t, frozen.Signal(syscall.SIGCONT))
	first.Await("deposed")
	must.OK(t, errors.Join(frozen.End(syscall.SIGTERM), p.Flush()))
	acknowledged, _, _ := answers.Pending()
	frames, _, _ := published.Pending()
	if acknowledged != byNewLeader || frames != 1+byNewLeader {
		t.Fatalf("%d answers and %d frames", acknowledged, frames)
	}
}
