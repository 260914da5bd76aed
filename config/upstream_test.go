package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestUpstream(t *testing.T) {
	dir := t.TempDir()
	check := func(keys, creds string) (*Config, error) {
		for name, text := range map[string]string{"gw.json": creds, LocalPath: "nats.url = 'nats://127.0.0.1:4222'\n[model.m]\nclients = 3\n" + keys} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		return Check(filepath.Join(dir, LocalPath))
	}
	const keys, creds = "size = 2\nupstream.creds = 'gw.json'\n", `{"url": "nats://127.0.0.1:4223", "user": "gw"}`

	c, err := check(keys, creds)
	if want := (Upstream{Creds: filepath.Join(dir, "gw.json"), Model: "m", LostAfter: 10 * time.Second}); err != nil || c.Models[0].Upstream != want {
		t.Fatalf("got %+v, %v", c, err)
	}
	for _, bad := range []struct{ keys, creds, want string }{
		{"size = 2\n[model.m.upstream]", creds, "upstream.creds is missing"},
		{"upstream.creds = 'gw.json'", creds, "values in the upstream's model"},
		{keys + "init = 'start.npy'", creds, "init has no effect"},
		{keys + "upstream.model = 'a.b'", creds, "upstream.model must be"},
		{keys + "upstream.url = 'host:9642'", creds, "upstream.url must be like"},
		{keys + "upstream.url = 'nats://127.0.0.1:4222'", creds, "the same subjects"},
		{keys + "upstream.lost_after = '-1s'", creds, "must not be negative"},
		{keys, "Enrolled gw", "upstream.creds cannot be used"},
		{keys, `{"url": "nats://127.0.0.1:4223"}`, `needs a "user"`},
		{keys, `{"url": "nats://127.0.0.1:4222", "user": "gw"}`, "the same subjects"},
	} {
		if _, err := check(bad.keys, bad.creds); err == nil || !strings.Contains(err.Error(), bad.want) {
			t.Errorf("%q: got %v, want %q", bad.keys, err, bad.want)
		}
	}
}
