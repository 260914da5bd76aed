package trainer

import (
	"path/filepath"
	"testing"
	"time"
	"unsafe"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

// start leaves the loop to the test.
func start(t *testing.T, modelKeys string, bus Bus) *Trainer {
	cfg, err := config.Parse(filepath.Join(t.TempDir(), "robustgd.toml"), []byte("[model.m]\noptimizer.step = 1\n"+modelKeys))
	if err != nil {
		t.Fatal(err)
	}
	trainer, err := Load(cfg, cfg.Models[0], store.Folder(cfg.StateDir).Model("m"), zap.NewNop())
	if err == nil {
		err = trainer.Start(bus)
	}
	if err != nil {
		t.Fatal(err)
	}
	return trainer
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
	trainer := start(t, "size = 1\nclients = 3\nmin_clients = 1\ntolerate = 0\ntimeout = '1h'", tally{})
	trainer.Handle(Message{Kind: transport.Grad, Client: "a", Data: []byte("[1]")})
	for _, jump := range []time.Duration{ninetyDays, -2 * ninetyDays} {
		was := trainer.started
		if trainer.started = beforeJump(was, jump); was.UnixNano()-trainer.started.UnixNano() != int64(jump) {
			t.Fatal("the wall clock has not jumped")
		}
		if trainer.advance(); trainer.engine.Round() != 0 || trainer.outbox.lastID != 0 {
			t.Fatalf("after a jump of %v, round %d is open and there are %d alerts", jump, trainer.engine.Round(), trainer.outbox.lastID)
		}
	}

	trainer.started = trainer.started.Add(-2 * time.Hour) // these hours really pass
	if trainer.advance(); trainer.engine.Round() != 1 {
		t.Fatal("the round outlasts its timeout")
	}
}
