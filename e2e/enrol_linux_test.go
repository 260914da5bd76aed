package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"golang.org/x/text/encoding/unicode"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

const oneValue = "size = 1\nclients = 1\noptimizer.step = 1\n"

func fileWith(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "users.csv")
	must.OK(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// mustRefuse runs a command that has to fail with a message.
func mustRefuse(t *testing.T, d *daemontest.Daemon, want string, args ...string) string {
	t.Helper()
	out, err := exec.Command(daemontest.Binary(t), append(args, "--config", d.Config.Path)...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), want) {
		t.Errorf("%v gave %v, and no %q in: %s", args, err, want, out)
	}
	return string(out)
}

func issue(t *testing.T, d *daemontest.Daemon, action, name string) (creds transport.Credentials) {
	must.OK(t, json.Unmarshal([]byte(d.Command("client", action, name)), &creds))
	return creds
}

func expectLogins(t *testing.T, work bool, all ...transport.Credentials) {
	t.Helper()
	for _, creds := range all {
		options, err := creds.Options()
		must.OK(t, err)
		nc, err := nats.Connect(creds.URL, append(options, nats.Timeout(time.Minute))...)
		if err == nil {
			nc.Close()
		}
		if work && err != nil || !work && !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("logging in as %s gave %v", creds.User, err)
		}
	}
}

func TestARestoreKeepsNewerPasswordsAndRevocations(t *testing.T) {
	t.Parallel()
	d := prepare(t, "tls = true", oneValue)
	process, backup := d.Serve(), filepath.Join(t.TempDir(), "backup.tar.gz")
	same, revoked, rotated := issue(t, d, "add", "same"), issue(t, d, "add", "revoked"), issue(t, d, "add", "rotated")
	d.Command("backup", "--out", backup)
	d.Command("client", "revoke", "revoked")
	fresh, late := issue(t, d, "rotate", "rotated"), issue(t, d, "add", "late")
	for range 2 {
		must.OK(t, process.End(syscall.SIGTERM))
		if out := d.Command("restore", backup, "--force"); !strings.Contains(out, "(2): late, rotated.") || !strings.Contains(out, "stay revoked (1): revoked.") {
			t.Error(out)
		}
		process = d.Serve()
		expectLogins(t, true, same, fresh, late)
		expectLogins(t, false, revoked, rotated)
	}

	// A spare machine that has the old backup takes what a newer one knows.
	newer := filepath.Join(t.TempDir(), "newer.tar.gz")
	d.Command("backup", "--out", newer)
	must.OK(t, process.End(syscall.SIGTERM))
	must.OK(t, os.RemoveAll(d.Config.StateDir))
	if out := d.Command("restore", backup); !regexp.MustCompile(`as they did at 20\S+Z, .* \(3\): revoked, rotated, same\.\n.*revoke again`).MatchString(out) {
		t.Error(out)
	}
	d.Command("restore", newer, "--force")
	d.Serve()
	expectLogins(t, true, same, fresh, late)
	expectLogins(t, false, revoked, rotated)
}

func TestAFormat1BackupRevivesNoPassword(t *testing.T) {
	t.Parallel()
	const backup = "testdata/format-1/backup.tar.gz"
	data, err := os.ReadFile("testdata/format-1/expected.json")
	must.OK(t, err)
	var fixture stored
	must.OK(t, json.Unmarshal(data, &fixture))
	for _, way := range []string{"revoke", "rotate", "revoked by format 1"} {
		d := prepare(t, "tls = true", fixtureModel)
		d.Command("restore", backup)
		if way == "revoked by format 1" { // whose folder is its backup, less the user's file
			must.OK(t, os.Remove(filepath.Join(d.Config.StateDir, "clients.jsonl")))
			must.OK(t, exec.Command("tar", "xzf", backup, "-C", d.Config.StateDir, "--exclude", "front.json").Run())
		}
		process := d.Serve()
		live := []transport.Credentials{issue(t, d, "add", "late")}
		switch way {
		case "revoke":
			d.Command("client", "revoke", "front")
		case "rotate":
			live = append(live, issue(t, d, "rotate", "front"))
		}
		must.OK(t, process.End(syscall.SIGTERM))
		d.Command("restore", backup, "--force")
		d.Serve()
		fixture.Relay.URL = d.URL()
		expectLogins(t, false, fixture.Relay)
		expectLogins(t, true, live...)
	}
}

func TestSheetsAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	const password = "k7Qm2xVb9RtL4wZp"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("name\trole\tmodel\tpassword\r\n007\t\tm\t" + password + "\r\nb\tmonitor\t\t\r\n")
	must.OK(t, err)
	for _, sheet := range []string{
		utf16,
		"007,client,m," + password + "\nb,monitor",
		"Serial,Role,Model,Factory password,Wi-Fi password\n007,,m," + password + ",guest\nb,monitor",
		"\ufeffsep=;\r\nDelivery of March;;;\r\n;;;\r\nPassword;Device ID;Role;Model\r\n" + password + ";007\u00a0;Client;m\r\n;\"b\";Monitor;\r\n;;;\r\n",
	} {
		d, out := prepare(t, "", oneValue), t.TempDir()
		d.Command("client", "add", "--from", fileWith(t, sheet), "--out", out)
		d.Serve()
		expectLogins(t, true, transport.Credentials{URL: d.URL(), User: "007", Password: password})
		if list := strings.Join(strings.Fields(d.Command("client", "list")), " "); !strings.Contains(list, "SEEN 007 client m ") || !strings.HasSuffix(list, " b monitor all false -") {
			t.Errorf("%q enrolled %s", sheet, list)
		}
	}
}

func TestAMistakeNamesItsLineAndEnrolsNobody(t *testing.T) {
	t.Parallel()
	d, out, strong := prepare(t, "", oneValue), t.TempDir(), rand.Text()
	d.Serve()
	d.Command("client", "add", "old", "--out", filepath.Join(out, "old.json"))
	before, many := d.Command("client", "list"), ""
	for i := range 2500 {
		many += fmt.Sprintln("sensor-" + fmt.Sprint(i))
	}
	mustRefuse(t, d, "line 2501: old is enrolled already", "client", "add", "--from", fileWith(t, many+"old"))
	for sheet, want := range map[string]string{
		"a\n\nb c":                           "line 3: the name",
		"a\nb\nA":                            "line 3: A is on line 1 too",
		"a\nname\nb":                         "line 1 could be a user",
		"name,role\na,\nb,boss":              "line 3: the role",
		"name,model\na,m\nb,other":           "line 3: there is no model",
		"name,password\na,\"open\nb,":        "line 2",
		"name,Initial password\na," + strong: `head it "password"`,
		"a b\nc\nc":                          "_ or -\n  line 3: c is on line 2 too",
		strings.Repeat("a b\n", 25):          "\n  and 5 more",
		"name\n":                             "0 users",
		"a\nold":                             "old.json exists",
		"name,password\na," + strong + "1\nb," + strong + "2": "line 3: the password",
	} {
		mustRefuse(t, d, want, "client", "add", "--from", fileWith(t, sheet), "--out", out)
	}
	for _, weak := range []string{"hunter2", "Password123456789!", strings.Repeat("aB3", 12), "abcdefghijklmnopqrstuvwxyz", "station-17-Xq2", "a4:cf:12:9b:3e:71"} {
		if said := mustRefuse(t, d, "line 2: the password", "client", "add", "--from", fileWith(t, "name,password\nstation-17,"+weak)); strings.Contains(said, weak) {
			t.Error(said)
		}
	}
	mustRefuse(t, d, "not enrolled", "client", "revoke", "old", "nobody")
	mustRefuse(t, d, "does not hold", "client", "rotate", "other", "--out", filepath.Join(out, "old.json"))
	files, _ := os.ReadDir(out)
	old, err := transport.ReadCredentials(filepath.Join(out, "old.json"))
	if after := d.Command("client", "list"); err != nil || after != before || len(files) != 1 {
		t.Fatal(err, after, files)
	}
	expectLogins(t, true, old)
}

func TestAFleetIsEnrolledAndRevokedAndTheHistorySaysByWhom(t *testing.T) {
	t.Setenv("SUDO_USER", "ops-account")
	d, out := prepare(t, "tls = true", oneValue), t.TempDir()
	read := func(name string) transport.Credentials {
		path := filepath.Join(out, name+".json")
		creds, err := transport.ReadCredentials(path)
		if info, _ := os.Stat(path); err != nil || info.Mode() != 0o600 {
			t.Fatal(err, info)
		}
		return creds
	}
	d.Command("client", "add", "--from", fileWith(t, "boss,admin\nwatcher,monitor\nearly"), "--out", out)
	process, sheet, names := d.Serve(), "name,password\n", []string{"client", "revoke"}
	for i := range 2100 {
		sheet, names = sheet+fmt.Sprintf("s%d,%s\n", i, rand.Text()), append(names, fmt.Sprint("s", i))
	}
	var last transport.Credentials
	must.OK(t, json.Unmarshal([]byte(strings.Split(d.Command("client", "add", "--from", fileWith(t, sheet)), "\n")[2099]), &last))
	replaced := read("early")
	d.Command("client", "rotate", "early", "--out", filepath.Join(out, "early.json"))
	expectLogins(t, true, last, read("early"))
	d.Command(names...)
	expectLogins(t, false, last, replaced)
	if said := d.Command("client", "release", "a", "b"); strings.Count(said, "neither") != 2 {
		t.Error(said)
	}
	daemontest.Dial(t, read("early")).Say("m.grad.early", "[1]")
	d.Command("rollback", "m", "--to", "0", "--creds", filepath.Join(out, "boss.json"))

	running := d.Command("alerts", "--since", "1h")
	for _, want := range []string{"client_enrolled, by robustgd-admin (ops-account)\n  enrolled boss, watcher, early", "rotated early", "client_revoked, by", "rolled_back, by boss (ops-account)"} {
		if !strings.Contains(running, want) {
			t.Errorf("no %q in %.2000s", want, running)
		}
	}
	if monitors := d.Command("alerts", "--since", "7d", "--creds", filepath.Join(out, "watcher.json")); !strings.Contains(monitors, "rolled_back") || strings.Contains(monitors, "enrolled") {
		t.Errorf("a monitor sees %.2000s", monitors)
	}
	_ = process.End(syscall.SIGKILL)
	if stopped, none := d.Command("alerts", "--since", "2020-01-01"), d.Command("alerts", "--since", "0s"); stopped != running || none != "No alerts.\n" {
		t.Errorf("a stopped daemon shows %.2000s, and since now %.200s", stopped, none)
	}
}

func TestAUserIsRevokedWhileTheDaemonIsStopped(t *testing.T) {
	t.Parallel()
	d, out := prepare(t, "", oneValue), t.TempDir()
	d.Command("client", "add", "kept", "--out", out+"/")
	kept, err := transport.ReadCredentials(filepath.Join(out, "kept.json"))
	must.OK(t, err)
	lost := issue(t, d, "add", "lost")
	mustRefuse(t, d, "not enrolled", "client", "revoke", "kept", "nobody")
	if said := d.Command("client", "revoke", "lost", "lost"); !strings.Contains(said, "Revoked lost.") {
		t.Error(said)
	}
	d.Serve()
	kept.URL, lost.URL = d.URL(), d.URL()
	expectLogins(t, true, kept)
	expectLogins(t, false, lost)
}

func TestARetiredModelIsExportedWhileTheDaemonRuns(t *testing.T) {
	t.Parallel()
	d, out := prepare(t, "anonymous = true", oneValue), filepath.Join(t.TempDir(), "m.json")
	process := d.Serve()
	dial(t, d).Say("m.grad.a", "[-3]")
	must.OK(t, process.End(syscall.SIGTERM))
	d.Configure("[nats]\nlisten = '" + daemontest.FreeAddress(t) + "'\n[model.next]\n" + oneValue)
	d.Serve()
	d.Command("export", "m", "--out", out)
	if data, err := os.ReadFile(out); err != nil || !strings.Contains(string(data), "3") {
		t.Fatal(string(data), err)
	}
	mustRefuse(t, d, "there is no model", "export", "never", "--out", out)
}
