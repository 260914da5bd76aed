package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
)

// openToAll makes a path in a temporary folder as one in /etc usually is.
func openToAll(t *testing.T, path string) {
	if !othersMayRead(t, os.TempDir()) {
		t.Skip("the folder for temporary files is closed to other users")
	}
	must.OK(t, os.Chmod(path, 0o755))
	for path = filepath.Dir(path); len(path) > len(os.TempDir()); path = filepath.Dir(path) {
		must.OK(t, os.Chmod(path, 0o755))
	}
}

func othersMayRead(t *testing.T, path string) bool {
	info, err := os.Stat(path)
	must.OK(t, err)
	return info.Mode()&0o004 != 0
}

func TestTheDaemonClosesTheFileOfTheHooksURL(t *testing.T) {
	t.Parallel()
	hook := daemontest.NewHook(t)
	d := prepare(t, "[notify]\nurl = '"+hook.URL+"'", oneValue)
	d.Command("check") // which writes the config
	openToAll(t, d.Config.Path)
	process := d.Serve()
	if othersMayRead(t, d.Config.Path) {
		t.Error("others may read the config")
	}

	urlFile := filepath.Join(filepath.Dir(d.Config.Path), "hook")
	must.OK(t, os.WriteFile(urlFile, []byte(hook.URL), 0o600))
	must.OK(t, os.WriteFile(d.Config.Path, []byte("notify.url_file = 'hook'\n[model.m]\n"+oneValue), 0o600))
	openToAll(t, urlFile)
	openToAll(t, d.Config.Path)
	must.OK(t, process.Signal(syscall.SIGHUP))
	d.Await("reloaded")
	if othersMayRead(t, urlFile) || !othersMayRead(t, d.Config.Path) {
		t.Error("after a reload, others may read the URL, or may not read a config without secrets")
	}
}

// asNobody runs the binary as a user that owns no file.
func asNobody(t *testing.T, args ...string) (status int, output string) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run a command as another user")
	}
	openToAll(t, daemontest.Binary(t))
	command := exec.CommandContext(t.Context(), daemontest.Binary(t), args...)
	command.Dir, command.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	out, _ := command.CombinedOutput()
	return command.ProcessState.ExitCode(), string(out)
}

func TestAClosedConfigSaysWhatToDo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "robustgd.toml")
	must.OK(t, os.WriteFile(path, nil, 0o600))
	if _, out := asNobody(t, "status", "--config", path); !strings.Contains(out, "sudo") {
		t.Error(out)
	}
}

func TestAHooksURLThatStaysOpenToAllIsRefused(t *testing.T) {
	d := prepare(t, "[notify]\nurl = '"+daemontest.NewHook(t).URL+"/hush-hush'", oneValue)
	d.Command("check")
	openToAll(t, d.Config.Path)
	if status, out := asNobody(t, "serve", "--config", d.Config.Path); status != 2 || !strings.Contains(out, "chmod o=") || strings.Contains(out, "hush-hush") {
		t.Errorf("it ended with %d: %s", status, out)
	}
}
