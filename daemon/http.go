package daemon

import (
	"context"
	"net"
	"strconv"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/robustgd/robustgd/daemon/logs"
	"github.com/robustgd/robustgd/daemon/web"
	"github.com/robustgd/robustgd/transport"
)

// site is the HTTP listener. While [http] is off it is nil, and its methods do nothing.
type site struct {
	server *web.Server
	url    string // for programs on this machine
}

// listenHTTP binds the listener, and has the trainers measure themselves. They must not have started.
func (d *daemon) listenHTTP() (*site, error) {
	settings := d.cfg.HTTP
	if settings.Listen == "" {
		return nil, nil
	}
	// A throttle of its own keeps strangers from crowding the daemon's other trouble out of the log.
	options := web.Options{Listen: settings.Listen, Public: settings.Public, Version: Version(), Daemon: d, Log: logs.Throttled(d.log)}
	for _, name := range d.names {
		d.trainers[name].Measure()
		options.Models = append(options.Models, d.trainers[name])
	}
	public, local, err := dialledHosts(settings.Listen, d.cfg.NATS.Advertise)
	if err != nil {
		return nil, err
	}
	scheme := "http://"
	if settings.TLS {
		scheme = "https://"
		if options.TLS, _, err = serverTLS(d.cfg.NATS, d.access.folder, append([]string{public, local}, d.cfg.NATS.Advertise...)); err != nil {
			return nil, err
		}
	}
	server, err := web.Listen(options)
	if err != nil {
		return nil, err
	}
	s := &site{server, scheme + net.JoinHostPort(local, strconv.Itoa(server.Addr().Port))}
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
	l := web.Link{Up: true, Embedded: d.access != nil}
	for _, nc := range append([]*nats.Conn{d.link.main}, d.link.lanes...) {
		l.Up = l.Up && nc.IsConnected()
		l.Reconnects += nc.Stats().Reconnects
	}
	for _, sub := range d.link.intake {
		if dropped, err := sub.Dropped(); err == nil { // the daemon closes a subscription only as it stops
			l.Dropped += uint64(dropped)
		}
	}
	if l.Embedded {
		l.Connections, l.SlowConsumers = d.access.broker.Counts()
	}
	return l
}
