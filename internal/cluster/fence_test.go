package cluster_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/robustgd/robustgd/internal/cluster"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/store"
)

func snapshotOf(round uint64, size int, value float64) *store.Snapshot {
	return &store.Snapshot{Round: round, Vectors: map[string][]float64{store.ModelVector: slices.Repeat([]float64{value}, size)}}
}

// takeTerm leads model m as a daemon does, and returns what it found.
func takeTerm(t *testing.T, conn *nats.Conn) (*cluster.Lease, *store.Snapshot) {
	t.Helper()
	stream := cluster.New(conn, cluster.Limits{})
	daemontest.Eventually(t, "JetStream is up", func() bool { _, err := stream.Prepare(t.Context(), false); return err == nil })
	lease, err := cluster.NewMember(stream, func(error) {}).Await(t.Context(), "m", func() {})
	must.OK(t, err)
	t.Cleanup(lease.Release)
	snapshot, _, err := lease.Model().Load()
	if must.OK(t, err); snapshot != nil {
		must.OK(t, lease.Model().Secure())
	}
	return lease, snapshot
}

func purge(t *testing.T, conn *nats.Conn, subject string) {
	js, err := jetstream.New(conn)
	must.OK(t, err)
	stream, err := js.Stream(t.Context(), cluster.StreamName)
	must.OK(t, err)
	must.OK(t, stream.Purge(t.Context(), jetstream.WithPurgeSubject("robustgd-state.m."+subject)))
}

func TestALeaderThatBelievesInItsLeaseStillCannotWrite(t *testing.T) {
	t.Parallel()
	conn := connect(t, startServers(t, 1, "").url())
	for _, size := range []int{10, 100_000} {
		for _, write := range []func(store.Model) error{
			func(m store.Model) error { return m.Save(snapshotOf(2, size, -1), nil) },
			func(m store.Model) error {
				return m.AppendAlerts([]store.Alert{{ID: 1, JSON: []byte(`{"alert_id":1}`)}})
			},
			func(m store.Model) error { return m.Drop(1) },
			func(m store.Model) error { return m.SaveRoster(nil) },
			store.Model.Keep, store.Model.Secure,
		} {
			old, _ := takeTerm(t, conn)
			must.OK(t, errors.Join(old.Model().Save(snapshotOf(1, size, 1), nil), old.Model().Keep()))
			purge(t, conn, "lease") // as if its clock had stood still
			current, _ := takeTerm(t, conn)
			if err := write(old.Model()); !errors.Is(err, store.ErrDeposed) || old.Held() {
				t.Fatal(err)
			}
			current.Release()

			next, found := takeTerm(t, conn)
			kept, err := next.Model().Recall(1)
			if alerts, _ := next.Model().Alerts(); err != nil || found.Vectors[store.ModelVector][size-1] != 1 || kept.Round != 1 || len(alerts) > 0 {
				t.Fatal(err, found.Round, alerts)
			}
			next.Release()
		}
	}
	// The lease, the head, and four parts each of one state and one checkpoint.
	if left := streamInfo(t, conn).State.Msgs; left != 10 {
		t.Fatalf("the stream holds %d messages", left)
	}
}

func TestAWriteWhoseAnswerIsLostEndsTheTermAndCounts(t *testing.T) {
	t.Parallel()
	lone := startServers(t, 1, "")
	p := startLinks(t, lone)
	old, _ := takeTerm(t, connect(t, p.url()))
	must.OK(t, old.Model().Create(snapshotOf(0, 10, 0)))
	p.hold(false)
	err := old.Model().Save(snapshotOf(1, 10, 1), nil)
	p.release(false)
	if again := old.Model().Save(snapshotOf(1, 10, 2), nil); !errors.Is(err, store.ErrDeposed) || !errors.Is(again, store.ErrDeposed) {
		t.Fatal(err, again)
	}
	if _, found := takeTerm(t, connect(t, lone.url())); found.Vectors[store.ModelVector][0] != 1 {
		t.Fatalf("%+v", found)
	}
}

// Purging stands for a power cut, which loses a message after JetStream has dropped the one that it replaced.
func TestLostWritesFallBackToAnEarlierWholeState(t *testing.T) {
	t.Parallel()
	conn := connect(t, startServers(t, 1, "").url())
	for _, c := range []struct {
		size  int
		lost  []string // SLOT is the term's
		round uint64
	}{{10, []string{"head"}, 7}, {100_000, []string{"head"}, 9}, {100_000, []string{"part.SLOTa.2"}, 8}, {100_000, []string{"part.SLOTa.2", "part.SLOTb.0"}, 7}} {
		lease, _ := takeTerm(t, conn)
		m := lease.Model()
		must.OK(t, errors.Join(m.Save(snapshotOf(7, c.size, 7), nil), m.Keep(), m.SaveRoster(nil), m.Save(snapshotOf(8, c.size, 8), nil), m.Save(snapshotOf(9, c.size, 9), nil),
			m.AppendAlerts([]store.Alert{{ID: 1, JSON: []byte(`{"alert_id":1,"event":"training_paused"}`)}})))
		lease.Release()
		for _, lost := range c.lost {
			purge(t, conn, strings.Replace(lost, "SLOT", fmt.Sprint(lease.Term(), "-"), 1))
		}
		if _, damage, err := cluster.New(conn, cluster.Limits{}).Model("m").Load(); err != nil || len(damage) != 1 {
			t.Fatal(c, damage, err)
		}
		next, found := takeTerm(t, conn)
		must.OK(t, next.Model().Save(snapshotOf(10, c.size, 10), nil))
		kept, err := next.Model().Recall(7)
		if alerts, _ := next.Model().Alerts(); err != nil || found.Round != c.round || found.Vectors[store.ModelVector][c.size-1] != float64(c.round) || kept.Round != 7 || len(alerts) != 1 {
			t.Fatal(c, found.Round, alerts, err)
		}
		next.Release()
		purge(t, conn, ">")
	}
}

func TestDamageToEveryCopyIsRefusedUntilARestore(t *testing.T) {
	t.Parallel()
	conn := connect(t, startServers(t, 1, "").url())
	stream := cluster.New(conn, cluster.Limits{})
	for _, lost := range [][]string{{"head", "part.*.1"}, {"part.*.2"}} {
		lease, _ := takeTerm(t, conn)
		must.OK(t, errors.Join(lease.Model().Save(snapshotOf(7, 100_000, 1), nil), lease.Model().Keep()))
		lease.Release()
		var backup bytes.Buffer
		must.OK(t, store.Backup(&backup, stream, func(_ string, read func()) { read() }))

		for _, subject := range lost {
			purge(t, conn, subject)
		}
		if found, _, err := stream.Model("m").Load(); found != nil || err == nil || !strings.Contains(err.Error(), "restore a backup") {
			t.Fatal(lost, err)
		}
		_, err := stream.Restore(t.Context(), &backup, true)
		must.OK(t, err)
		if found, _, err := stream.Model("m").Load(); err != nil || found.Round != 7 {
			t.Fatal(lost, err)
		}
	}
}

func TestTheNextLeaderHasTheRoster(t *testing.T) {
	t.Parallel()
	conn := connect(t, startServers(t, 1, "").url())
	first, _ := takeTerm(t, conn)
	must.OK(t, first.Model().Save(snapshotOf(1, 10, 1), nil))
	if roster, err := first.Model().Roster(); roster != nil || err != nil {
		t.Fatalf("a new model has the roster %v, %v", roster, err)
	}
	for seen := range int64(3) {
		must.OK(t, first.Model().SaveRoster([]round.ClientState{{Name: "a", LastSeen: seen}}))
	}
	first.Release()
	second, _ := takeTerm(t, conn)
	if roster, err := second.Model().Roster(); err != nil || len(roster) != 1 || roster[0].LastSeen != 2 {
		t.Fatalf("the roster is %v, %v", roster, err)
	}
}
