// Package config turns a TOML file into validated settings.
//
// Decoding is strict, and every error names the file, the line and the key. The defaults and rules
// of a model live with the library that runs it; this package adds those of the process.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/robustgd/robustgd/internal/names"
	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/robustgd"
)

const (
	// LocalPath is where commands look for a config first, and where init writes one.
	LocalPath  = "robustgd.toml"
	systemPath = "/etc/robustgd/robustgd.toml"

	maxBytes = 1 << 20
)

// Config is a valid config with its defaults filled in. Its paths are absolute.
type Config struct {
	Path            string
	JetStream       bool // the state is there, and not in StateDir
	StateDir        string
	SyncAlways      bool
	CheckpointSpace int64 // bytes for each model; 0 keeps no checkpoint
	DailyWrites     int64 // bytes of synced saves, for all models together
	Notify          Notify
	NATS            NATS
	HTTP            HTTP
	Models          []Model // sorted by name
}

// document is the file as written.
type document struct {
	StateDir        string                `toml:"state_dir"`
	Store           string                `toml:"store"`
	Sync            string                `toml:"sync"`
	CheckpointSpace string                `toml:"checkpoint_space"`
	DailyWrites     string                `toml:"daily_writes"`
	Notify          Notify                `toml:"notify"`
	NATS            natsTable             `toml:"nats"`
	HTTP            httpTable             `toml:"http"`
	Models          map[string]modelTable `toml:"model"`
}

// Find returns the path given by the --config flag, or else the first of the usual ones that exists.
func Find(flag string) (string, error) {
	if flag != "" {
		return flag, nil
	}
	for _, path := range []string{LocalPath, systemPath} {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, nil
		}
	}
	return "", fmt.Errorf(`there is no ./%s or %s: write one with "robustgd init", or name one with --config`, LocalPath, systemPath)
}

// Load reads the config at path. Of the files that it names, only the layout of each starting model is read.
func Load(path string) (*Config, error) {
	src, err := readSource(path)
	if err != nil {
		return nil, err
	}
	return src.resolve()
}

// Locate is [Load] for finding the daemon and its state. Mistakes in the models' tables do not stop it, since a daemon
// trains on after a failed reload and must stay within reach. Its models have only their names.
func Locate(path string) (*Config, error) {
	src, err := readSource(path)
	if err != nil {
		return nil, err
	}
	models, _ := src.values["model"].(map[string]any)
	delete(src.values, "model")
	c, _, err := src.resolveProcess()
	if err = cmp.Or(err, src.err()); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(models)) {
		if names.Valid(name) {
			c.Models = append(c.Models, Model{Settings: robustgd.Settings{Name: name}})
		}
	}
	return c, nil
}

// Parse is [Load] for text that is already in memory. Relative paths in it start at the folder of path.
func Parse(path string, text []byte) (*Config, error) {
	src, err := newSource(path, text)
	if err != nil {
		return nil, err
	}
	return src.resolve()
}

// Check is [Load], and also reads the files that only the daemon needs: credentials, certificates
// and every value of the starting models.
func Check(path string) (*Config, error) {
	src, err := readSource(path)
	if err != nil {
		return nil, err
	}
	c, err := src.resolve()
	if err != nil {
		return nil, err
	}
	src.blame(c.NATS.checkFiles(), "nats")
	if c.Notify.On() {
		_, err := c.Notify.Address()
		src.blame(err, "notify")
	}
	for _, m := range c.Models {
		src.blame(m.checkValues(), "model", m.Name)
		src.blame(m.checkUpstream(c.NATS), "model", m.Name)
	}
	if err := src.err(); err != nil {
		return nil, err
	}
	return c, nil
}

func readSource(path string) (*source, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("cannot read the config: %w; run with sudo, or as a user in its group", err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	return newSource(path, text)
}

func (s *source) resolve() (*Config, error) {
	c, tables, err := s.resolveProcess()
	if err != nil {
		return nil, err
	}
	c.Models = s.resolveModels(tables, folder(filepath.Dir(c.Path)))
	if err := s.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// resolveProcess resolves all but the models. Mistakes that let it go on stay in s, to be reported with the models'.
func (s *source) resolveProcess() (*Config, map[string]modelTable, error) {
	var doc document
	if s.decode(&doc); s.err() != nil {
		return nil, nil, s.err()
	}
	path, err := filepath.Abs(s.path)
	if err != nil {
		return nil, nil, err
	}
	home := folder(filepath.Dir(path))
	c := &Config{Path: path, SyncAlways: doc.Sync == "always", JetStream: doc.Store == "jetstream"}

	c.StateDir, err = home.locate("state_dir", cmp.Or(doc.StateDir, "state"))
	s.blame(err)
	if doc.Sync != "" && doc.Sync != "auto" && !c.SyncAlways {
		s.blame(setting.Errorf("sync", `must be "auto" or "always", not %q`, doc.Sync))
	}
	if doc.Store != "" && doc.Store != "files" && !c.JetStream {
		s.blame(setting.Errorf("store", `must be "files" or "jetstream", not %.32q`, doc.Store))
	} else if c.JetStream && doc.NATS.URL == "" {
		s.blame(setting.Errorf("store", `is "jetstream", which needs nats.url: the embedded broker would end with this daemon`))
	}
	c.CheckpointSpace, err = parseSpace("checkpoint_space", cmp.Or(doc.CheckpointSpace, "1GB"))
	s.blame(err)
	c.DailyWrites, err = parseSpace("daily_writes", cmp.Or(doc.DailyWrites, fmt.Sprint(defaultDailyWrites, "B")))
	if s.blame(err); err == nil && c.DailyWrites < 1e6 {
		s.blame(setting.Errorf("daily_writes", `must be at least "1MB"`))
	}
	c.Notify, err = doc.Notify.resolve(home)
	s.blame(err, "notify")
	c.NATS, err = doc.NATS.resolve(home, s.root.at("nats"))
	s.blame(err, "nats")
	c.HTTP, err = doc.HTTP.resolve(c.NATS)
	s.blame(err, "http")
	return c, doc.Models, nil
}

// Model returns the model of a name.
func (c *Config) Model(name string) (Model, bool) {
	if i, ok := slices.BinarySearchFunc(c.Models, name, func(m Model, name string) int { return cmp.Compare(m.Name, name) }); ok {
		return c.Models[i], true
	}
	return Model{}, false
}

// ModelNames returns the models' names, in order.
func (c *Config) ModelNames() (names []string) {
	for _, m := range c.Models {
		names = append(names, m.Name)
	}
	return names
}

// parseSpace refuses a bare number, which may be meant as megabytes, and a comma, which may be a decimal one.
func parseSpace(key, text string) (int64, error) {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes > math.MaxInt64/2 || strings.Contains(text, ",") || bytes > 0 && strings.Trim(text, "0123456789. ") == "" {
		return 0, setting.Errorf(key, `must be a size with a unit, as in "200MB" or "1.5GiB", or "0"; not %.32q`, text)
	}
	return int64(bytes), nil
}

// folder is where relative paths start.
type folder string

// locate makes the value of a key absolute. An unset path stays empty.
func (f folder) locate(key, path string) (string, error) {
	switch {
	case path == "":
		return "", nil
	case strings.HasPrefix(path, "~") || strings.HasPrefix(path, "$"):
		return "", setting.Errorf(key, "starts with %q, which only a shell expands: write the path out", path[:1])
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	}
	return filepath.Join(string(f), path), nil
}

// References maps each model that has a reference to the name of that client.
func (c *Config) References() map[string]string {
	references := map[string]string{}
	for _, m := range c.Models {
		if m.Reference != "" {
			references[m.Name] = m.Reference
		}
	}
	return references
}

const defaultDailyWrites int64 = 10e9

// SparesFlash reports whether daily_writes is below its default, which says that the disk wears out easily.
func (c *Config) SparesFlash() bool { return c.DailyWrites < defaultDailyWrites }
