package daemon

import (
	"context"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/daemon/internal/access"
	"github.com/robustgd/robustgd/daemon/internal/web"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/transport"
)

// site is the HTTP listener.
type site interface {
	// URL is for programs on this machine.
	URL() string
	Serve(context.Context)
	Close()
}

// noSite stands in while [http] is off.
type noSite struct{}

func (noSite) URL() string           { return "" }
func (noSite) Serve(context.Context) {}
func (noSite) Close()                {}

type webSite struct {
	*web.Server
	url string
}

func (s webSite) URL() string { return s.url }

func (d *daemon) listenHTTP() (site, error) {
	settings := d.cfg.Load().HTTP
	if settings.Listen == "" {
		return noSite{}, nil
	}
	// A throttle of its own keeps strangers from crowding the daemon's other trouble out of the log.
	options := web.Options{Listen: settings.Listen, Public: settings.Public, Version: Version(), Daemon: d, Log: logs.Throttled(d.log)}
	options.Models = func() (models []web.Model) {
		for _, r := range d.models.running() {
			models = append(models, r)
		}
		return models
	}
	_, local, err := access.DialledHosts(settings.Listen, nil)
	if err != nil {
		return nil, err
	}
	scheme := "http://"
	if settings.TLS {
		scheme, options.TLS = "https://", d.server.TLS()
	}
	server, err := web.Listen(options)
	if err != nil {
		return nil, err
	}
	s := webSite{server, access.JoinURL(scheme, local, server.Addr())}
	d.log.Info("the page, the metrics and the probes are at "+s.url, logs.Event("http_listening"), zap.String("http", s.url))
	return s, nil
}

// User implements [web.Daemon].
func (d *daemon) User(name string) (transport.Enrolment, bool) { return d.server.User(name) }

// Link implements [web.Daemon].
func (d *daemon) Link() (l web.Link) {
	l.Up, l.Reconnects = d.link.State()
	l.Dropped = d.link.Dropped()
	l.Connections, l.SlowConsumers, l.Embedded = d.server.Counts()
	if !d.begun.Load() {
		l.Up = false
		return l
	}
	connected, failures := d.leadership.health()
	l.Up, l.LeadFailures = l.Up && connected, failures
	return l
}
