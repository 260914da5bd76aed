package daemon

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/logs"
)

// HideSecrets takes everyone's right to read from a config that holds a secret, and from notify.url_file, since an
// editor or a shell usually makes files that all may read. It refuses a notify.url that it cannot hide.
func HideSecrets(cfg *config.Config, log *zap.Logger) error {
	var files []string
	if cfg.Notify.URL != "" || strings.Contains(cfg.NATS.URL, "@") {
		files = append(files, cfg.Path)
	}
	if cfg.Notify.URLFile != "" {
		files = append(files, cfg.Notify.URLFile)
	}
	for _, path := range files {
		mode, exposed := readableByAll(path)
		if !exposed {
			continue
		}
		switch err := os.Chmod(path, mode&^0o007); {
		case err == nil:
			log.Info(path+" holds a secret, so other users may no longer read it", logs.Event("secret_exposed"))
		case cfg.Notify.URL != "":
			return fmt.Errorf("notify.url is a secret, and every user may read %s: give that file to the daemon's user or group "+
				"and run `chmod o= %[1]s`, or move the URL to a url_file", path)
		default: // a container's secrets are mounted so, with nobody else there to read them
			log.Warn(fmt.Sprintf("%s holds a secret, and every user may read it: %v", path, err), logs.Event("secret_exposed"))
		}
	}
	return nil
}

// readableByAll reports whether a file, and each folder on the way to it, is open to other users.
func readableByAll(path string) (mode os.FileMode, exposed bool) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return 0, false
	}
	file, err := os.Stat(path)
	if err != nil || file.Mode()&0o004 == 0 {
		return 0, false
	}
	for path != filepath.Dir(path) {
		path = filepath.Dir(path)
		if folder, err := os.Stat(path); err == nil && folder.Mode()&0o001 == 0 {
			return 0, false
		}
	}
	return file.Mode(), true
}
