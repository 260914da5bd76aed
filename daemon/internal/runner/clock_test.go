package runner

import (
	"path/filepath"
	"testing"
	"time"
	"unsafe"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/daemon/internal/params"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

// quiet is a bus that leads nowhere, a lease that lasts, and an empty fleet.
type quiet struct{}

func (quiet) Announce(string, *params.Round)    {}
func (quiet) Alert(string, []store.Alert) error { return nil }
func (quiet) Enrolled(string) []string          { return nil }
func (quiet) Held() bool                        { return true }

// start leaves the loop to the test.
func start(t *testing.T, modelKeys string) *Runner {
	cfg, err := config.Parse(filepath.Join(t.TempDir(), "robustgd.toml"), []byte("[model.m]\noptimizer.step = 1\n"+modelKeys))
	if err != nil {
		t.Fatal(err)
	}
	r, err := Load(cfg, cfg.Models[0], store.Folder(cfg.StateDir).Model("m"), zap.NewNop())
	if err == nil {
		err = r.Start(quiet{}, quiet{}, quiet{})
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// beforeJump returns a reading of the clock as it would look had the wall clock jumped since. A test cannot set the
// machine's clock, and the time package moves a reading's wall and monotonic parts only together.
func beforeJump(reading time.Time, jump time.Duration) time.Time {
	type layout struct{ wall, monotonic int64 }
	moved := reading.Add(-jump)
	if reading.String() != reading.Round(0).String() { // it has a monotonic part
		(*layout)(unsafe.Pointer(&moved)).monotonic = (*layout)(unsafe.Pointer(&reading)).monotonic
	}
	return moved
}

func TestAWallClockThatJumpsMovesNoTimeout(t *testing.T) {
	const ninetyDays = 90 * 24 * time.Hour
	r := start(t, "size = 1\nclients = 3\nmin_clients = 1\ntolerate = 0\ntimeout = '1h'")
	r.Handle(model.Message{Kind: transport.Grad, Client: "a", Frame: transport.Frame{Total: 1, Values: []float32{1}}})
	for _, jump := range []time.Duration{ninetyDays, -2 * ninetyDays} {
		was := r.started
		if r.started = beforeJump(was, jump); was.UnixNano()-r.started.UnixNano() != int64(jump) {
			t.Fatal("the wall clock has not jumped")
		}
		if r.advance(); r.Round() != 0 || r.outbox.lastID != 0 {
			t.Fatalf("after a jump of %v, round %d is open and there are %d alerts", jump, r.Round(), r.outbox.lastID)
		}
	}

	r.started = r.started.Add(-2 * time.Hour) // these hours really pass
	if r.advance(); r.Round() != 1 {
		t.Fatal("the round outlasts its timeout")
	}
}
