package cluster_test

import (
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
)

func TestTheNextLeaderSendsWhatTheHookLacks(t *testing.T) {
	t.Parallel()
	hook := daemontest.NewHook(t)
	hook.Set(daemontest.Failing)
	toml := configFor(t, "jetstream", startServers(t, 1, "").url(), modelTable("m", 1)+"\n[notify]\nurl = '"+hook.URL+"'")
	first, second := daemontest.New(t, toml), daemontest.New(t, toml)
	leader := first.Serve()
	first.Await("leading")
	backup := filepath.Join(t.TempDir(), "backup.tar.gz")
	first.Command("backup", "--out", backup)
	successor := second.Serve()
	first.Command("pause", "m")
	first.Command("resume", "m")
	_ = leader.End(syscall.SIGKILL)
	second.Await("leading")
	second.Command("pause", "m")
	hook.Set(daemontest.Working)
	hook.Await(3)

	// A restore uses no id again.
	_ = successor.End(syscall.SIGTERM)
	second.Command("restore", backup, "--force")
	second.Serve()
	second.Command("pause", "m")
	if ids := hook.Await(4); !slices.Equal(ids, []uint64{1, 2, 3, 4}) {
		t.Fatalf("the hook got %v", ids)
	}
}
