package client

import (
	"log/slog"
	"testing"

	"github.com/robustgd/robustgd/transport"
)

func TestOnlyARefusalThatSaysWhereMovesAnUpload(t *testing.T) {
	for answer, want := range map[string]int{
		`{"ok": false, "code": "busy"}`:                        5,
		`{"ok": false, "code": "out_of_order", "received": 7}`: 7,
		`{"ok": false, "code": "checksum"}`:                    0,
	} {
		g := gradient{whole: transport.Frame{Total: 10}, held: 5}
		if err := g.heed(newSession(slog.New(slog.DiscardHandler), nil), []byte(answer)); err == nil || g.held != want {
			t.Errorf("after %s it goes on from %d, with the error %v", answer, g.held, err)
		}
	}
}
