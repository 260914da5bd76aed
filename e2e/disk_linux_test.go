package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
)

// A fault makes the writes of a running daemon fail, and returns the way to mend that.
type fault func(t *testing.T, stateDir string, p *daemontest.Process) (mend func())

func limitFileSize(t *testing.T, _ string, p *daemontest.Process) func() {
	set := func(size uint64) {
		must.OK(t, unix.Prlimit(p.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	set(2000)
	return func() { set(unix.RLIM_INFINITY) }
}

// fillDisk also takes the room of the slots, since overwriting them in place would need none.
func fillDisk(t *testing.T, stateDir string, _ *daemontest.Process) func() {
	slots, _ := filepath.Glob(filepath.Join(stateDir, "models", "m", "slot-*"))
	for _, path := range slots {
		must.OK(t, os.Truncate(path, 0))
	}
	filler := filepath.Join(stateDir, "filler")
	if os.WriteFile(filler, make([]byte, 2<<20), 0o600) == nil {
		t.Fatal("the disk did not fill up")
	}
	return func() { must.OK(t, os.Remove(filler)) }
}

func makeReadOnly(t *testing.T, stateDir string, _ *daemontest.Process) func() {
	daemontest.Eventually(t, "no write is under way", func() bool { return unix.Mount("", stateDir, "", unix.MS_REMOUNT|unix.MS_RDONLY, "") == nil })
	return func() { must.OK(t, unix.Mount("", stateDir, "", unix.MS_REMOUNT, "")) }
}

func TestARoundIsNotPublishedUntilItCanBeSaved(t *testing.T) {
	t.Parallel()
	for name, breakDisk := range map[string]fault{"file size limit": limitFileSize, "full disk": fillDisk, "read-only disk": makeReadOnly} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := prepare(t, "anonymous = true", "size = 1\nclients = 1\noptimizer = {method = 'gd', step = 1}")
			if dir := d.Config.StateDir; name != "file size limit" {
				must.OK(t, os.Mkdir(dir, 0o700))
				if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"); err != nil {
					t.Skip("a disk of its own needs root: ", err)
				}
				t.Cleanup(func() { must.OK(t, unix.Unmount(dir, unix.MNT_DETACH)) })
			}
			process := d.Serve()
			p := dial(t, d)
			params, alerts := p.Watch("m.params"), p.Watch("m.alerts")

			mend := breakDisk(t, d.Config.StateDir, process)
			p.Say("m.grad.a", "[1]")
			p.Next(alerts)
			conn := d.Admin()
			defer conn.Close()
			stored, err := conn.Alerts([]string{"m"}).Next(t.Context())
			must.OK(t, err)
			s, open := d.Status("m"), p.Params("m", "a")
			if published, _, _ := params.Pending(); published > 0 || open.Round != 0 || s.Round != 0 || s.WriteError == "" || len(stored) != 1 {
				t.Fatalf("%d rounds published, round %d open, %d alerts, status %+v", published, open.Round, len(stored), s)
			}

			mend()
			if got := p.NextFrame(params); got.Round != 1 || got.Values[0] != -1 {
				t.Fatalf("then came %+v", got)
			}
			must.OK(t, process.End(syscall.SIGTERM))
			var ids []string
			for _, event := range []string{"state_write_failed", "state_write_recovered"} {
				for _, line := range d.Log.Events(event) {
					ids = append(ids, fmt.Sprint(line["alert_id"]))
				}
			}
			if !slices.Equal(ids, []string{"1", "2"}) {
				t.Fatalf("the alerts have the ids %v", ids)
			}
		})
	}
}
