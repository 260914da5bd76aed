package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
)

// openToAll makes a path in a temporary folder as one in /etc usually is.
func openToAll(t *testing.T, path string) {
	if !othersMayRead(t, os.TempDir()) {
		t.Skip("the folder for temporary files is closed to other users")
	}
	must(t, os.Chmod(path, 0o755))
	for path = filepath.Dir(path); len(path) > len(os.TempDir()); path = filepath.Dir(path) {
		must(t, os.Chmod(path, 0o755))
	}
}

func othersMayRead(t *testing.T, path string) bool {
	info, err := os.Stat(path)
	must(t, err)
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
	must(t, os.WriteFile(urlFile, []byte(hook.URL), 0o600))
	must(t, os.WriteFile(d.Config.Path, []byte("notify.url_file = 'hook'\n[model.m]\n"+oneValue), 0o600))
	openToAll(t, urlFile)
	openToAll(t, d.Config.Path)
	must(t, process.Signal(syscall.SIGHUP))
	d.Await("reloaded")
	if othersMayRead(t, urlFile) || !othersMayRead(t, d.Config.Path) {
		t.Error("after a reload, others may read the URL, or may not read a config without secrets")
	}
}

func TestAHooksURLThatStaysOpenToAllIsRefused(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give the daemon a config of another owner")
	}
	d := prepare(t, "[notify]\nurl = '"+daemontest.NewHook(t).URL+"/hush-hush'", oneValue)
	d.Command("check")
	openToAll(t, d.Config.Path)
	openToAll(t, daemontest.Binary(t))
	serve := exec.CommandContext(t.Context(), daemontest.Binary(t), "serve", "--config", d.Config.Path)
	serve.Dir, serve.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	out, _ := serve.CombinedOutput()
	if serve.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), "chmod o=") || strings.Contains(string(out), "hush-hush") {
		t.Errorf("it ended with %v: %s", serve.ProcessState, out)
	}
}
