// Package sensor runs the example under a real MicroPython.
package sensor

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/testneed"
	"github.com/robustgd/robustgd/transport"
)

var long = flag.Bool("long", false, "also run the example's 200 sensors, which takes half a minute")

func TestMain(m *testing.M) { daemontest.Main(m) }

func TestThePresetTrainsAWholeFleet(t *testing.T) {
	if !*long {
		t.Skip("it needs -long")
	}
	testneed.Program(t, "micropython")
	binaries := filepath.Dir(daemontest.Binary(t))
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	const rounds = 32 // step = "auto" spends the first 15 on its search
	cmd := exec.CommandContext(ctx, "./run.sh", fmt.Sprint(rounds))
	cmd.Env = append(os.Environ(), "PATH="+binaries+":"+os.Getenv("PATH"), "TMPDIR="+t.TempDir())
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that the script stops its fleet
	printed, err := cmd.CombinedOutput()
	output := string(printed)
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if !strings.Contains(output, "sensor-001: round 0 confirmed") || !strings.Contains(output, "sensor-200") || strings.Contains(output, "Error") {
		t.Errorf("sensor-001 should report no trouble, and an alert should name sensor-200:\n%s", output)
	}

	var model []float64
	_, folder, _ := strings.Cut(strings.TrimSpace(output), "log are in ")
	text, err := os.ReadFile(filepath.Join(folder, "model.json"))
	must.OK(t, err)
	must.OK(t, json.Unmarshal(text, &model))
	truth := make([]float64, 50)
	truth[0], truth[1] = 1, -2
	if !slices.EqualFunc(model, truth, func(a, b float64) bool { return math.Abs(a-b) < 0.1 }) {
		t.Errorf("the model is %.2f, want 1, -2 and then zeros", model)
	}
}

func TestOneSensorOverTLS(t *testing.T) {
	micropython := testneed.Program(t, "micropython")
	d := daemontest.Start(t, `
nats = {mqtt = "127.0.0.1:0", tls = true}
model.sensors = {size = 50, clients = 1, optimizer.step = 0.1}
model.other = {size = 1, clients = 1, optimizer.step = 0.1}`)
	otherCA, _, err := broker.NewAuthority()
	must.OK(t, err)
	wrongPassword, wrongCA := d.Enrol("b", transport.RoleClient), d.Enrol("c", transport.RoleClient)
	wrongPassword.Password, wrongCA.CA = "wrong", string(otherCA)

	for want, creds := range map[string]transport.Credentials{
		"a: round 0 confirmed":                    d.Enrol("a", transport.RoleClient),
		"does not know b by this password":        wrongPassword,
		"not correctly signed by the trusted CA":  wrongCA,
		"d is not enrolled for the model sensors": d.Enrol("d", transport.RoleClient, "other"),
	} {
		path := filepath.Join(t.TempDir(), "creds.json")
		must.OK(t, os.WriteFile(path, jsonx.Marshal(creds), 0o600))
		cmd := exec.CommandContext(t.Context(), micropython, "main.py", path)
		output, err := cmd.StdoutPipe()
		must.OK(t, err)
		cmd.Stderr = cmd.Stdout
		must.OK(t, cmd.Start())
		line, _ := bufio.NewReader(output).ReadString('\n')
		if !strings.Contains(line, want) {
			t.Errorf("got %q, want %s", line, want)
		}
		must.OK(t, cmd.Process.Kill()) // it is asleep
		_ = cmd.Wait()
	}
}

func TestUnreadableCredentialsAreNamed(t *testing.T) {
	micropython := testneed.Program(t, "micropython")
	for _, text := range []string{"", "\ufeff{}", "\xff\xfe{\x00}\x00"} {
		path := filepath.Join(t.TempDir(), "creds.json")
		must.OK(t, os.WriteFile(path, []byte(text), 0o600))
		output, err := exec.CommandContext(t.Context(), micropython, "main.py", path).CombinedOutput()
		if err == nil || !strings.Contains(string(output), "creds.json is not what `robustgd client add` prints, as UTF-8") {
			t.Errorf("%q gave %v:\n%s", text, err, output)
		}
	}
}
