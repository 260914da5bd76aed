package config

// Reloaded returns what comes into force when a daemon that runs on c reads next. It also lists the keys that
// differ and keep their old values, since they take a restart.
func (c *Config) Reloaded(next *Config) (live *Config, waiting []string) {
	live = new(*c)
	live.Models, live.SyncAlways, live.CheckpointSpace = next.Models, next.SyncAlways, next.CheckpointSpace
	live.DailyWrites, live.Notify = next.DailyWrites, next.Notify
	was, now := c.NATS, next.NATS
	if was.URL == "" && now.URL == "" {
		live.NATS.Advertise = now.Advertise
		if was.TLS && now.TLS {
			live.NATS.Cert, live.NATS.Key, live.NATS.CA = now.Cert, now.Key, now.CA
		}
	}
	was = live.NATS
	for _, k := range []struct {
		key  string
		same bool
	}{
		{"state_dir", c.StateDir == next.StateDir},
		{"store", c.JetStream == next.JetStream},
		{"nats.listen", was.Listen == now.Listen},
		{"nats.url", was.URL == now.URL},
		{"nats.mqtt", was.MQTT == now.MQTT},
		{"nats.anonymous", was.Anonymous == now.Anonymous},
		{"nats.tls", was.TLS == now.TLS},
		{"nats.user", was.User == now.User},
		{"nats.password_file", was.PasswordFile == now.PasswordFile},
		{"nats.creds", was.Creds == now.Creds},
		{"nats.ca", was.CA == now.CA},
		{"nats.cert", was.Cert == now.Cert},
		{"nats.key", was.Key == now.Key},
		{"nats.handshake_first", was.HandshakeFirst == now.HandshakeFirst},
		{"nats.max_payload", was.MaxPayload == now.MaxPayload},
		{"http.listen", c.HTTP.Listen == next.HTTP.Listen},
		{"http.tls", c.HTTP.TLS == next.HTTP.TLS},
		{"http.login", c.HTTP.Login == next.HTTP.Login},
	} {
		if !k.same {
			waiting = append(waiting, k.key)
		}
	}
	return live, waiting
}
