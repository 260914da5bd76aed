package daemontest

import (
	"os"
	"syscall"
)

// Reload writes a config over that of a daemon from [Daemon.Start], has it read, and returns the log's verdict:
// the line of "reloaded" or of "reload_failed".
func (d *Daemon) Reload(toml string) (verdict map[string]any) {
	d.t.Helper()
	if err := os.WriteFile(d.Config.Path, []byte(toml), 0o600); err != nil {
		d.t.Fatal(err)
	}
	before := map[string]int{"reloaded": len(d.Log.Events("reloaded")), "reload_failed": len(d.Log.Events("reload_failed"))}
	d.reloads <- syscall.SIGHUP
	Eventually(d.t, "the reload is over", func() bool {
		for event, n := range before {
			if lines := d.Log.Events(event); len(lines) > n {
				verdict = lines[n]
			}
		}
		return verdict != nil
	})
	return verdict
}
