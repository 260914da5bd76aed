package daemontest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/robustgd/robustgd/internal/testneed"
)

// BehindNginx runs nginx until the test ends, and returns its URL. In the location block, http://127.0.0.1:9642 stands for the daemon.
func BehindNginx(t testing.TB, daemonURL, location string) string {
	dir, address := t.TempDir(), FreeAddress(t)
	config := fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {}
		http { access_log off; client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path proxy; uwsgi_temp_path proxy; scgi_temp_path proxy;
		server { listen %s; %s } }`, address, strings.ReplaceAll(location, "http://127.0.0.1:9642", daemonURL))
	if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	nginx := exec.Command(testneed.Program(t, "nginx"), "-p", dir, "-e", "stderr", "-c", "nginx.conf")
	nginx.Stderr = os.Stderr
	if err := nginx.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = nginx.Process.Signal(syscall.SIGTERM)
		_ = nginx.Wait()
	})
	Eventually(t, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
	return "http://" + address
}
