package daemon_test

import (
	"testing"

	"github.com/prometheus/procfs"

	"github.com/robustgd/robustgd/daemon"
)

func TestShedStartupUnmapsPagesOfTheBinary(t *testing.T) {
	mapped := func() uint64 {
		self, err := procfs.Self()
		if err != nil {
			t.Fatal(err)
		}
		status, err := self.NewStatus()
		if err != nil {
			t.Fatal(err)
		}
		return status.RssFile + status.RssShmem
	}
	before := mapped()
	if daemon.ShedStartup(); mapped() >= before {
		t.Errorf("%d bytes were mapped before, and %d are now", before, mapped())
	}
}
