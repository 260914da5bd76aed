package daemon

import (
	"context"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/daemon/internal/web"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/transport"
)

// site is the HTTP listener. While [http] is off it is nil, and its methods do nothing.
type site struct {
	server *web.Server
	url    string // for programs on this machine
}

func (d *daemon) listenHTTP() (*site, error) {
	settings := d.cfg.Load().HTTP
	if settings.Listen == "" {
		return nil, nil
	}
	// A throttle of its own keeps strangers from crowding the daemon's other trouble out of the log.
	options := web.Options{Listen: settings.Listen, Public: settings.Public, Version: Version(), Daemon: d, Log: logs.Throttled(d.log)}
	options.Models = func() (models []web.Model) {
		for _, t := range d.models.running() {
			models = append(models, t.Trainer)
		}
		return models
	}
	_, local, err := dialledHosts(settings.Listen, nil)
	if err != nil {
		return nil, err
	}
	scheme := "http://"
	if settings.TLS {
		scheme, options.TLS = "https://", d.access.serverTLS()
	}
	server, err := web.Listen(options)
	if err != nil {
		return nil, err
	}
	s := &site{server, joinURL(scheme, local, server.Addr())}
	d.log.Info("the page, the metrics and the probes are at "+s.url, logs.Event("http_listening"), s.field())
	return s, nil
}

func (s *site) serve(ctx context.Context) {
	if s != nil {
		s.server.Serve(ctx)
	}
}

func (s *site) close() {
	if s != nil {
		s.server.Close()
	}
}

func (s *site) field() zap.Field {
	if s == nil {
		return zap.Skip()
	}
	return zap.String("http", s.url)
}

// User implements [web.Daemon].
func (d *daemon) User(name string) (transport.Enrolment, bool) { return d.access.broker.User(name) }

// Link implements [web.Daemon].
func (d *daemon) Link() web.Link {
	l := web.Link{Up: d.begun.Load() && (d.member == nil || d.member.Connected()), Embedded: d.access != nil}
	for _, nc := range d.link.connections() {
		l.Up = l.Up && nc.IsConnected()
		l.Reconnects += nc.Stats().Reconnects
	}
	l.Dropped, l.LeadFailures = d.link.dropped(), d.leadFailures.Load()
	if l.Embedded {
		l.Connections, l.SlowConsumers = d.access.broker.Counts()
	}
	return l
}
