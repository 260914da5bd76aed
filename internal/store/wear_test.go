package store

import (
	"testing"
	"time"
)

func TestSyncsFollowTheRateOfWrites(t *testing.T) {
	for _, c := range []struct {
		name     string
		size     int64
		every    time.Duration
		min, max int // syncs in an hour
	}{
		{"a gateway", 8 << 10, time.Second, 3600, 3600},
		{"a learning server", 30 << 20, 5 * time.Minute, 12, 12},
		{"just under the rate", 8 << 10, 90 * time.Millisecond, 40000, 40000},
		{"a fast small model", 8 << 10, time.Millisecond, 3600, 3650},
		{"a fast middling model", 230 << 10, 10 * time.Millisecond, 350, 360},
		{"a fast large model", 8 << 20, 100 * time.Millisecond, 60, 61},
	} {
		wear, syncs := Wear{}, 0
		wear.Allow(10e9)
		for now := c.every; now <= time.Hour; now += c.every {
			if wear.ShouldSync(now, c.size, false) {
				syncs++
			}
			if due, unsynced := wear.SyncDue(); unsynced && (due <= now || due > now+SyncInterval) {
				t.Fatalf("%s: at %v the next sync is due at %v", c.name, now, due)
			}
		}
		if syncs < c.min || syncs > c.max {
			t.Errorf("%s: %d syncs in an hour", c.name, syncs)
		}
	}
}
