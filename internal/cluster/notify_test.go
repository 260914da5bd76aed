package cluster_test

import (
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
	second.Serve()
	first.Command("pause", "m")
	first.Command("resume", "m")
	_ = leader.End(syscall.SIGKILL)
	second.Await("leading")
	second.Command("pause", "m")
	hook.Set(daemontest.Working)
	if ids := hook.Await(3); !slices.Equal(ids, []uint64{1, 2, 3}) {
		t.Fatalf("the hook got %v", ids)
	}
}
