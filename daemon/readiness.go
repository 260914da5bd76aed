package daemon

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/transport"
)

// How often the daemon checks what its NATS server permits, while it is not ready and while it is.
const recheckUnready, recheckReady = 2 * time.Second, 15 * time.Second

const waitingForNATS = "not ready: waiting for the NATS server"

var errNoConnection = errors.New("there is no connection to the NATS server")

// watchLink announces the open rounds each time that the link comes up, and says so, until ctx ends.
func (d *daemon) watchLink(ctx context.Context) {
	var reconnects uint64
	var loggedTrouble string
	checkedAt := time.Now()
	d.link.Recheck(d.cfg.Load().ModelNames())
	for wasUp, ready := false, d.hooks.Ready; ; {
		before := reconnects
		_, reconnects = d.link.State()
		connected := d.link.Up()
		trouble, pause := d.link.Denied(), recheckUnready
		if !connected {
			trouble = errNoConnection
		}
		up := trouble == nil
		if up && (!wasUp || reconnects != before) {
			for _, r := range d.models.running() {
				r.Announce()
			}
			_ = d.link.Flush() // a link that is down again comes round here again
		}
		switch {
		case up && !wasUp:
			loggedTrouble = ""
			d.sayReady()
			if ready != nil {
				ready()
				ready = nil
			}
		case !up && trouble.Error() != loggedTrouble:
			loggedTrouble = trouble.Error()
			d.log.Warn("not ready: "+loggedTrouble+"; trying again", logs.Event("not_ready"))
			notifyStatus(waitingForNATS)
		}
		wasUp = up
		if up {
			pause = recheckReady
		}

		select {
		case <-ctx.Done():
			return
		case <-d.link.Changed():
		case <-time.After(pause - time.Since(checkedAt)):
			checkedAt = time.Now()
			d.link.Recheck(d.cfg.Load().ModelNames())
		}
	}
}

// sayReady tells where programs on this machine find the daemon. The URLs hold no password.
func (d *daemon) sayReady() {
	local := d.server.Local()
	url := cmp.Or(local.URL, transport.ConnectedURL(d.link.Conn()))
	d.log.Info("ready on "+url, logs.Event("ready"), zap.String("url", url), fieldIfSet("mqtt", local.MQTT), fieldIfSet("http", d.site.URL()),
		zap.Strings("models", d.cfg.Load().ModelNames()), zap.String("version", Version()))
	notifyStatus("ready on " + url)
}

func fieldIfSet(key, value string) zap.Field {
	if value == "" {
		return zap.Skip()
	}
	return zap.String(key, value)
}
