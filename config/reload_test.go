package config

import (
	"slices"
	"strings"
	"testing"
)

func TestTheStoreAndItsSpace(t *testing.T) {
	for text, bytes := range map[string]int64{"0": 0, "200MB": 200e6, "1.5 GiB": 3 << 29, "64kb": 64e3} {
		if c, err := Parse(testPath, []byte("checkpoint_space = '"+text+"'\n"+oneModel)); err != nil || c.CheckpointSpace != bytes {
			t.Errorf("%s: %+v, %v", text, c, err)
		}
	}
	for keys, want := range map[string]string{
		"checkpoint_space = '500'":   "must be a size with a unit",
		"checkpoint_space = '1,5GB'": "must be a size with a unit",
		"checkpoint_space = '-1GB'":  "must be a size with a unit",
		"checkpoint_space = '9EB'":   "must be a size with a unit",
		"store = 'JetStream'":        `must be "files" or "jetstream"`,
		"store = 'jetstream'":        "needs nats.url",
	} {
		if _, err := Parse(testPath, []byte(keys+"\n"+oneModel)); err == nil || !strings.Contains(err.Error(), "line 1") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", keys, err)
		}
	}
}

// A key that is added later must not be passed over in silence.
func TestAReloadAppliesOrNamesEveryKeyOfTheProcess(t *testing.T) {
	base := func(keys string) *Config {
		c, err := Parse(testPath, []byte(keys+"\n"+oneModel))
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	var named []string
	for _, keys := range []string{
		"state_dir = 'x'\nstore = 'jetstream'\nnats = {url = 'a', user = 'u', password_file = 'p', ca = 'c', cert = 'c', key = 'k'}",
		"nats = {url = 'a', creds = 'c', handshake_first = true, max_payload = 65536}", "nats = {anonymous = true, mqtt = '127.0.0.1:1'}", "http = {listen = ':1', login = true}",
	} {
		_, waiting := base("").Reloaded(base(keys))
		named = append(named, waiting...)
	}
	live, waiting := base("").Reloaded(base("sync = 'always'\ncheckpoint_space = '0'\nnats.advertise = ['gw']\ndaily_writes = '1GB'\nnotify.url_file = 'hook'"))
	if waiting != nil || !live.SyncAlways || live.CheckpointSpace != 0 || len(live.NATS.Advertise) != 1 || live.DailyWrites != 1e9 || !live.Notify.On() {
		t.Fatalf("%+v, %v", live, waiting)
	}
	named = append(named, "sync", "checkpoint_space", "nats.advertise", "daily_writes", "notify.url", "notify.url_file")
	for _, k := range knownKeys() {
		if key := strings.Join(append(slices.Clone(k.table), k.name), "."); !isTable(k.valueType) && !strings.HasPrefix(key, "model.") && !slices.Contains(named, key) {
			t.Errorf("a reload says nothing of %s", key)
		}
	}
}
