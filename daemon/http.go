package daemon

import (
	"context"
	"net/http"
	"slices"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/access"
	"github.com/robustgd/robustgd/daemon/internal/httpapi"
	"github.com/robustgd/robustgd/daemon/internal/web"
	"github.com/robustgd/robustgd/internal/logs"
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
	url     string
	clients http.Handler
}

func (s webSite) URL() string               { return s.url }
func (s webSite) Serve(ctx context.Context) { s.Server.Serve(ctx, s.clients) }

func (d *daemon) listenHTTP() (site, error) {
	cfg := d.cfg.Load()
	settings := cfg.HTTP
	if settings.Listen == "" {
		return noSite{}, nil
	}
	// A throttle of its own keeps strangers from crowding the daemon's other trouble out of the log.
	options := web.Options{
		Listen: settings.Listen, Login: settings.Login, Version: Version(), Daemon: d, Log: logs.Throttled(d.log),
		Authorise: d.server.Authorise, Open: cfg.NATS.Anonymous || cfg.NATS.URL != "",
		MaxConnections: func() int { return httpConnections(d.cfg.Load()) },
	}
	if settings.Public {
		options.Login = config.LoginAlways
	}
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
	d.server.NoteHTTP(server.Addr())
	s := webSite{server, access.JoinURL(scheme, local, server.Addr()), httpapi.Handler(httpapi.Options{
		Models: d, Users: d.server, Listener: server, Log: options.Log,
	})}
	d.log.Info("clients, the page, the metrics and the probes are served at "+s.url, logs.Event("http_listening"), zap.String("http", s.url))
	return s, nil
}

// httpConnections leaves room for a fleet beyond those that fill a round, and for connections that have died.
func httpConnections(cfg *config.Config) int {
	connections := 1024
	for _, m := range cfg.Models {
		connections += 2 * m.Clients
	}
	return connections
}

// Entrance implements [web.Daemon].
func (d *daemon) Entrance() web.Entrance {
	local, settings := d.server.Local(), d.cfg.Load().NATS
	urls := slices.DeleteFunc([]string{local.URL, local.MQTT, local.HTTP}, func(url string) bool { return url == "" })
	return web.Entrance{URLs: urls, Enrol: !settings.Anonymous && settings.URL == ""}
}

// Link implements [web.Daemon].
func (d *daemon) Link() (l web.Link) {
	l.Up, l.Reconnects = d.link.State()
	l.Dropped, l.Denied = d.link.Dropped(), d.link.Denied()
	l.Connections, l.SlowConsumers, l.Embedded = d.server.Counts()
	if !d.begun.Load() {
		l.Up = false
		return l
	}
	connected, failures := d.leadership.health()
	l.Up, l.LeadFailures = l.Up && connected && l.Denied == nil, failures
	return l
}
