package config

import (
	"cmp"
	"regexp"
	"time"

	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/transport"
)

// defaultLostAfter lets an upstream restart without waking anyone.
const defaultLostAfter = 10 * time.Second

// Upstream is the daemon that a gateway reports to. It is zero for any other model.
type Upstream struct {
	Creds     string        // the file that `robustgd client add` printed there
	URL       string        // replaces the credentials' own; may be empty
	Model     string        // the model's name there
	LostAfter time.Duration // how long trouble lasts before it is an alert
}

var upstreamURL = regexp.MustCompile(`^(nats|tls|wss?|https?)://[^@]+$`)

type upstreamTable struct {
	Creds     string           `toml:"creds"`
	URL       string           `toml:"url"`
	Model     string           `toml:"model"`
	LostAfter setting.Duration `toml:"lost_after"`
}

func (t upstreamTable) resolve(name string, home folder, written *place) (u Upstream, err error) {
	switch {
	case written.has("init"):
		return u, setting.Errorf("init", "has no effect on a gateway, whose parameters and tensors come from the upstream: give size in its place")
	case !written.has("size"):
		return u, setting.Errorf("size", "is missing: give the number of values in the upstream's model")
	case t.Creds == "":
		return u, setting.Errorf("upstream.creds", `is missing: enrol this gateway with "robustgd client add" on the upstream, and name the file with its output`)
	case t.URL != "" && !upstreamURL.MatchString(t.URL):
		return u, setting.Errorf("upstream.url", "must be like https://host:9642 or tls://host:4222, with no password in it")
	case t.Model != "" && !transport.ValidName(t.Model):
		return u, setting.Errorf("upstream.model", "must be %s, not %q", transport.NameRule, t.Model)
	case t.LostAfter.Duration < 0:
		return u, setting.Errorf("upstream.lost_after", "must not be negative, as %v is", t.LostAfter)
	}
	u = Upstream{URL: t.URL, Model: cmp.Or(t.Model, name), LostAfter: cmp.Or(t.LostAfter.Duration, defaultLostAfter)}
	u.Creds, err = home.locate("upstream.creds", t.Creds)
	return u, err
}

// CheckSubjects fails if a gateway would answer on its upstream's own subjects. Credentials that cannot be read
// yet are no failure, since a gateway starts without its upstream.
func (m Model) CheckSubjects(n NATS) error {
	if m.Upstream.Model != m.Name {
		return nil
	}
	if creds, err := transport.ReadCredentials(m.Upstream.Creds); err == nil && cmp.Or(m.Upstream.URL, creds.URL, creds.HTTP) == n.URL {
		return setting.Errorf("upstream.model", "is this model's own name on the same NATS server, so both would use the same subjects: rename one")
	}
	return nil
}

func (m Model) checkUpstream(n NATS) error {
	if !m.Gateway {
		return nil
	}
	creds, err := transport.ReadCredentials(m.Upstream.Creds)
	if err == nil {
		_, err = creds.Options()
	}
	switch {
	case err != nil:
		return setting.Errorf("upstream.creds", "cannot be used: %v", err)
	case !transport.ValidName(creds.User):
		return setting.Errorf("upstream.creds", `needs a "user" of %s, which is this gateway's name on the upstream`, transport.NameRule)
	}
	return m.CheckSubjects(n)
}
