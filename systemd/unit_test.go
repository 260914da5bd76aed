package systemd

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/testneed"
)

// analyze runs systemd-analyze on a copy of the unit. The copy starts this test's binary, since the program must exist.
func analyze(t *testing.T, args ...string) ([]byte, error) {
	program := testneed.Program(t, "systemd-analyze")
	unit, err := os.ReadFile("robustgd.service")
	if err != nil {
		t.Fatal(err)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "robustgd.service")
	if err := os.WriteFile(path, bytes.ReplaceAll(unit, []byte("/usr/bin/robustgd"), []byte(self)), 0o644); err != nil {
		t.Fatal(err)
	}
	return exec.Command(program, append(args, path)...).CombinedOutput()
}

// A setting that systemd ignores leaves the exit status at 0, so any output counts.
func TestSystemdAcceptsEveryLineOfTheUnit(t *testing.T) {
	if out, err := analyze(t, "verify"); err != nil || len(out) > 0 {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestTheUnitsExposureIsAtMostOneAndAHalf(t *testing.T) {
	if out, err := analyze(t, "security", "--offline=true", "--threshold=15"); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestTheSampleConfigIsValidAndPrivate(t *testing.T) {
	cfg, err := config.Check("robustgd.toml")
	if err != nil {
		t.Fatal(err)
	}
	if cfg.StateDir != "/var/lib/robustgd" || cfg.NATS.Listen != "127.0.0.1:4222" || cfg.NATS.Anonymous {
		t.Fatalf("the state is in %s, and the broker is %+v", cfg.StateDir, cfg.NATS)
	}
}
