package daemon

import (
	"context"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// notify does nothing outside systemd. If systemd cannot be reached there is nobody to tell.
func notify(state string) { _, _ = systemd.SdNotify(false, state) }

// notifyStatus also ends the unit's start. It does so even while an existing NATS server is away, since
// systemd would otherwise hold up the boot and then kill a daemon that only has to wait.
func notifyStatus(status string) { notify(systemd.SdNotifyReady + "\nSTATUS=" + status) }

func notifyReloading() { notify(systemd.SdNotifyReloading + "\n" + systemd.SdNotifyMonotonicUsec()) }

func notifyReloaded() { notify(systemd.SdNotifyReady) }

func notifyStopping() { notify(systemd.SdNotifyStopping) }

// feedWatchdog reports life only after every model's loop has come round, so systemd restarts a daemon with a stuck one.
func (d *daemon) feedWatchdog(ctx context.Context) {
	limit, _ := systemd.SdWatchdogEnabled(false)
	if limit == 0 {
		return
	}
	for ticks := time.Tick(limit / 4); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		for _, r := range d.models.running() {
			_ = r.Ping() // one that has stopped is not stuck
		}
		notify(systemd.SdNotifyWatchdog)
	}
}
