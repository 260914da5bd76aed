package cluster_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

var (
	faultCount = flag.Int("faults", 2, "how many faults to inject; four give one of each kind")
	faultSeed  = flag.Uint64("seed", 1, "the seed of the faults")
)

// sizes has a model whose state fits the head, and one whose state takes several parts.
var sizes = map[string]int{"small": 50, "large": 20_000}

// machine is a daemon's process behind its links.
type machine struct {
	*daemontest.Daemon
	process *daemontest.Process
	links   links
}

// leaderOf returns who has logged the highest term of a model, and that line.
func leaderOf(machines []*machine, model string) (leader *machine, latest map[string]any) {
	for _, m := range machines {
		for _, line := range m.Log.Events("leading") {
			if line["model"] == model && (latest == nil || line["term"].(float64) > latest["term"].(float64)) {
				leader, latest = m, line
			}
		}
	}
	return leader, latest
}

// inject starts the nth fault, and returns its name and how to end it.
func inject(t *testing.T, n int, rng *rand.Rand, leader *machine, nodes servers, conn *nats.Conn) (kind string, mend func()) {
	switch n % 4 {
	case 0:
		_ = leader.process.End(syscall.SIGKILL)
		return "kill the leader", func() { leader.process = leader.Serve() }
	case 1:
		must.OK(t, leader.process.Signal(syscall.SIGSTOP))
		return "freeze the leader", func() { must.OK(t, leader.process.Signal(syscall.SIGCONT)) }
	case 2:
		i, kind := rng.IntN(len(nodes)), "kill another NATS node"
		if streamInfo(t, conn).Cluster.Leader == fmt.Sprint("n", i) {
			kind = "kill the stream's NATS node"
		}
		nodes[i].kill()
		return kind, func() { nodes[i].start(t); streamInfo(t, conn) }
	}
	// With answers alone held back, the leader's last write commits unknown to it. Without a reset, what was
	// held back arrives after the takeover.
	both, reset := rng.IntN(3) > 0, rng.IntN(2) == 0
	leader.links.hold(both)
	return "cut the leader off", func() { leader.links.release(reset) }
}

// witness shows a fleet every frame that one server passes on, also those that clients skip.
func witness(t *testing.T, n *node, model string, f *fleet) {
	conn, err := nats.Connect(n.address, append(transport.Persistent(), nats.UserInfo("witness", password), nats.ReconnectWait(50*time.Millisecond))...)
	must.OK(t, err)
	t.Cleanup(conn.Close)
	_, err = conn.Subscribe(transport.Params.Subject(model), func(msg *nats.Msg) {
		if frame, why := transport.ParseFrame(msg.Data); why == nil {
			f.see(frame.Round, frame.Values)
		}
	})
	must.OK(t, err)
}

// outcome is what a run must agree on with an undisturbed one.
type outcome struct {
	round  uint64
	spent  float64
	model  []float64
	alerts []string
}

func outcomeOf(t *testing.T, d *daemontest.Daemon, model string) outcome {
	conn := d.Admin()
	defer conn.Close()
	status, _, err := conn.Status(t.Context(), model)
	must.OK(t, err)
	exported, err := conn.Export(t.Context(), model)
	must.OK(t, err)
	alerts, err := conn.Alerts([]string{model}).Next(t.Context())
	must.OK(t, err)
	o := outcome{round: exported.Round, spent: status.Spent, model: exported.Vectors[store.ModelVector]}
	for _, a := range alerts { // a restore moves the first id
		o.alerts = append(o.alerts, fmt.Sprint(a.ID-alerts[0].ID, a.Event, a.Round, a.Message))
	}
	return o
}

func TestFaultsNeitherForkNorChangeARun(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for leases and elections")
	}
	t.Parallel()
	nodes, rng := startServers(t, 3, ""), rand.New(rand.NewPCG(*faultSeed, 0))
	conn, models := connect(t, nodes.url()), slices.Sorted(maps.Keys(sizes))
	tables := func(rounds map[string]uint64) (all string) {
		for _, model := range models {
			if all += modelTable(model, sizes[model]); rounds != nil {
				all += fmt.Sprintf("rounds = %d\n", rounds[model])
			}
		}
		return all
	}

	var machines []*machine
	for range 3 {
		p := startLinks(t, nodes)
		d := daemontest.New(t, configFor(t, "jetstream", p.url(), tables(nil)))
		machines = append(machines, &machine{d, d.Serve(), p})
	}
	if copies := streamInfo(t, conn).Config.Replicas; copies != 3 {
		t.Fatalf("the stream has %d copies", copies)
	}
	// The undisturbed run starts from this backup, and so has the same secret seed.
	start := filepath.Join(t.TempDir(), "start.tar.gz")
	expectCommand(t, configFor(t, "jetstream", nodes.url(), tables(nil)), true, "Wrote", "backup", "--out", start)
	fleets := map[string]*fleet{}
	for _, model := range models {
		fleets[model] = startFleet(t, nodes.url(), model, 20*time.Millisecond)
		for _, n := range nodes {
			witness(t, n, model, fleets[model])
		}
	}

	waits := map[string][]time.Duration{}
	for n := range *faultCount {
		for _, f := range fleets {
			f.awaitRound(t, f.round()+5)
		}
		model := models[rng.IntN(len(models))]
		leader, before := leaderOf(machines, model)
		time.Sleep(time.Duration(rng.Int64N(int64(50 * time.Millisecond))))
		kind, mend := inject(t, n, rng, leader, nodes, conn)
		began := time.Now()
		fleets[model].awaitRound(t, fleets[model].round()+3)
		waits[kind+", until three more rounds"] = append(waits[kind+", until three more rounds"], time.Since(began))
		if _, line := leaderOf(machines, model); line["term"] != before["term"] {
			at, _ := time.Parse(logs.TimeLayout, line["ts"].(string))
			waits[kind+", until a takeover"] = append(waits[kind+", until a takeover"], at.Sub(began))
		}
		mend()
	}
	for _, what := range slices.Sorted(maps.Keys(waits)) {
		times := slices.Sorted(slices.Values(waits[what]))
		t.Logf("%s: %d times, median %.2f s, longest %.2f s", what, len(times), times[len(times)/2].Seconds(), times[len(times)-1].Seconds())
	}

	outcomes, rounds := map[string]outcome{}, map[string]uint64{}
	for model, f := range fleets {
		f.awaitRound(t, max(f.round()+3, 160))
		f.stop()
		daemontest.Eventually(t, "the last round has been used", func() bool {
			outcomes[model] = outcomeOf(t, machines[0].Daemon, model)
			return slices.Equal(outcomes[model].alerts, outcomeOf(t, machines[0].Daemon, model).alerts) && machines[0].Status(model).Round == outcomes[model].round
		})
		rounds[model] = outcomes[model].round
	}
	compareWithUndisturbed(t, tables(rounds), start, fleets, outcomes)
}

func compareWithUndisturbed(t *testing.T, tables, start string, disturbed map[string]*fleet, outcomes map[string]outcome) {
	lone := startServers(t, 1, "")
	toml := fmt.Sprintf("state_dir = %q\n", t.TempDir()) + configFor(t, "files", lone.url(), tables)
	expectCommand(t, toml, true, "Restored large, small", "restore", start)
	d := daemontest.Start(t, toml)
	for model, got := range outcomes {
		calm := startFleet(t, lone.url(), model, 0)
		for calm.round()+1 < got.round {
			calm.awaitRound(t, calm.round()+1)
		}
		daemontest.Eventually(t, "it has finished", func() bool { return d.Status(model).State == transport.StateFinished })
		calm.stop()
		want, f := outcomeOf(t, d, model), disturbed[model]
		want.alerts = want.alerts[max(0, len(want.alerts)-len(got.alerts)):] // files keep a longer history
		if got.spent != want.spent || !slices.Equal(got.model, want.model) || len(got.alerts) == 0 || !slices.Equal(got.alerts, want.alerts) {
			t.Errorf("%s: spent %v and %v, models equal: %v, alerts\n%s\nand\n%s", model, got.spent, want.spent, slices.Equal(got.model, want.model),
				strings.Join(got.alerts, "\n"), strings.Join(want.alerts, "\n"))
		}
		f.mu.Lock()
		for round, sum := range calm.shown {
			if f.shown[round] != sum {
				f.forks = append(f.forks, round)
			}
		}
		if len(f.forks) > 0 {
			t.Errorf("%s had other values in rounds %v", model, f.forks)
		}
		f.mu.Unlock()
		t.Logf("%s: %d rounds and %d alerts compared", model, got.round, len(got.alerts))
	}
}
