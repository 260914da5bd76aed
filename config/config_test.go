package config

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/robustgd/optim"
)

const testPath = "/srv/fleet/robustgd.toml"

// oneModel is the least that a config needs, in four lines.
const oneModel = "[model.m]\nsize = 4\nclients = 5\noptimizer.step = 1.0\n"

func parse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse(testPath, []byte(text))
	if err != nil {
		t.Fatalf("%v\nin\n%s", err, text)
	}
	return c
}

func wantMistake(t *testing.T, text string, line int, want string) {
	t.Helper()
	_, err := Parse(testPath, []byte(text))
	if want = fmt.Sprintf("%s, line %d: %s", testPath, line, want); err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("in\n%s\n got %v\nwant %s", text, err, want)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestDefaults(t *testing.T) {
	c := parse(t, oneModel)
	if c.Path != testPath || c.StateDir != "/srv/fleet/state" || c.SyncAlways || !reflect.DeepEqual(c.NATS, NATS{Listen: "127.0.0.1:4222"}) {
		t.Errorf("got %+v", c)
	}
	if m := c.Models[0]; m.Name != "m" || m.Init != "" || m.Plan.Round.Tolerate != 1 || m.Plan.Round.MinClients != 3 {
		t.Errorf("got %+v", m)
	}
}

func TestValuesReachThePlan(t *testing.T) {
	c := parse(t, `
state_dir = "../kept"
sync = "always"
[model.b]
size = 3
clients = 10
tolerate = 0
timeout = "1m30s"
aggregator = "median"
before = ["nnm"]
optimizer = { smoothness = 5, convexity = 0.5 }
budget = { p = inf, on_exceeded = "pause" }
[model.a]
size = 1
clients = 1
optimizer.step = 1`)
	if c.StateDir != "/srv/kept" || !c.SyncAlways || len(c.Models) != 2 || c.Models[0].Name != "a" {
		t.Fatalf("got %+v", c)
	}
	p := c.Models[1].Plan
	if p.Round.Tolerate != 0 || p.Round.Timeout != 90*time.Second || p.Aggregate.Before[0] != "nnm" ||
		p.Optimizer.L != 5 || p.Optimizer.Mu != 0.5 || !math.IsInf(p.Budget.P, 1) || !p.Budget.Pause {
		t.Errorf("got %+v", p)
	}
}

func TestTheSameConfigHoweverItIsSaved(t *testing.T) {
	const clean = "# façade\n[model.m]\nsize = 1000000\nclients = 10\n\n[model.m.optimizer]\nstep = 1.0\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	want := parse(t, clean)
	for name, text := range map[string]string{
		"byte-order mark":   "\ufeff" + clean,
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":            utf16(unicode.LittleEndian),
		"big-endian UTF-16": utf16(unicode.BigEndian),
		"Latin-1 comment":   strings.ReplaceAll(clean, "ç", "\xe7"),
		"other numerals":    strings.NewReplacer("1000000", "1e6", "= 10\n", "= 10.0\n", "1.0", "1").Replace(clean),
		"inline":            "model = { m = { size = 1_000_000, clients = 10, optimizer = { step = 1.0 } } }",
		"dotted":            "model.m.size = 1000000\nmodel.\"m\".clients = 10\nmodel.m.optimizer.step = 1.0",
	} {
		if got := parse(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestMistakesNameTheirLineAndKey(t *testing.T) {
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{oneModel + "tolerat = 1", 5, "model.m.tolerat is unknown; the nearest known key is tolerate"},
		{oneModel + "Tolerate = 1", 5, "model.m.Tolerate is unknown; the nearest known key is tolerate"},
		{oneModel + "name = 'x'", 5, "model.m.name is unknown; the nearest known key is"},
		{oneModel + "radius = 1", 5, "model.m.radius is unknown here; it belongs in [model.NAME.optimizer]"},
		{oneModel + "lr = 1", 5, "model.m.lr is unknown; the nearest known key is step, which belongs in [model.NAME.optimizer]"},
		{oneModel + "state_dir = 'x'", 5, "model.m.state_dir is unknown here; it belongs at the top of the file"},
		{oneModel + "\n[model.m.budgt]\np = 1", 6, "model.m.budgt is unknown; the nearest known key is budget"},
		{oneModel + "[budget]\np = 1", 5, "budget is unknown here; it belongs in [model.NAME]"},
		{oneModel + "budget = { p = 1,\n  warnat = 0.5 }", 6, "model.m.budget.warnat is unknown; the nearest known key is warn_at"},
		{oneModel + `"si\nze" = 1`, 5, `model.m."si\nze" is unknown`},
		{"[models.m]\nsize = 1", 1, "models is unknown; the nearest known key is model"},
		{"[model]\nsize = 1", 2, "model.size is unknown here; it belongs in [model.NAME]"},

		{oneModel + `tolerate = "1"`, 5, "model.m.tolerate must be a whole number, not text in quotes"},
		{oneModel + "tolerate = 1.5", 5, "model.m.tolerate must be a whole number, not 1.5"},
		{oneModel + "tolerate = nan", 5, "model.m.tolerate must be a whole number, not NaN"},
		{oneModel + "rounds = 1e19", 5, "model.m.rounds is out of range"},
		{oneModel + "rounds = 2027-01-01", 5, "model.m.rounds must be a whole number, not a date or time"},
		{oneModel + "max_gradient = true", 5, "model.m.max_gradient must be a number, such as 0.5, not true or false"},
		{oneModel + "timeout = 30", 5, `model.m.timeout must be a duration in quotes, such as "30s", not a number`},
		{oneModel + "timeout = '30'", 5, `model.m.timeout is wrong: "30" is no duration`},
		{oneModel + "timeout = {}", 5, "model.m.timeout must be a duration"},
		{oneModel + "before = 'nnm'", 5, "model.m.before must be a list"},
		{oneModel + "before = [1]", 5, "model.m.before must be text"},
		{oneModel + "budget = 1", 5, "model.m.budget must be a table"},
		{oneModel + "reference = ''", 5, "model.m.reference is empty"},
		{"\n[[model]]\nsize = 1", 2, "model must be a table, with its name in single brackets, not a list"},

		{oneModel + "timeout = 30s", 5, `timeout is not written as TOML needs: strings must be quoted; it takes a duration in quotes`},
		{oneModel + "aggregator = “mean”", 5, "aggregator is not written as TOML needs: U+201C '“' cannot stand at column 14"},
		{oneModel + "\u00a0tolerate = 1", 5, "this is not valid TOML: U+00A0 cannot stand at column 1"},
		{oneModel + "budget.warn_at = 0,5", 5, "budget.warn_at is not written as TOML needs"},
		{oneModel + "size = 4", 5, "this is not valid TOML: key size is already defined"},
		{oneModel + "[model.m", 5, "this is not valid TOML"},

		{"\n[model.m]\nclients = 1\noptimizer.step = 1", 2, "model.m.size is missing"},
		{"[model.m.optimizer]\nstep = 1\n[model.m]\nsize = 1", 3, "model.m.clients is missing"},
		{"\n[model.m]\nsize = 1\nclients = 1", 2, "model.m.optimizer.step "},
		{"[model.m]\nsize = 1\nclients = 1\n[model.m.optimizer]", 4, "model.m.optimizer.step "},
		{oneModel + "\n\ntolerate = 3", 7, "model.m.tolerate of 3 needs an honest majority"},
		{oneModel + "[model.m.budget]\np = 1\nq = nan", 7, "model.m.budget.q must be at least 1"},
		{"sync = 'never'\n" + oneModel, 1, `sync must be "auto" or "always", not "never"`},
		{"state_dir = '~/state'\n" + oneModel, 1, `state_dir starts with "~"`},
		{oneModel + `[model."a.b"]`, 5, `model."a.b" has a name that cannot be part of a subject`},
		{oneModel + `[model.""]`, 5, `model."" has a name that`},
		{strings.Replace(oneModel, ".m]", ".M]", 1) + oneModel, 5, "model.m differs from model.M only in case"},
	} {
		wantMistake(t, c.text, c.line, c.want)
		wantMistake(t, "\ufeff"+strings.ReplaceAll(c.text, "\n", "\r\n"), c.line, c.want)
	}
}

func TestMistakesComeTogetherInTheOrderOfTheFile(t *testing.T) {
	text := []byte(oneModel)
	for i := range maxReported + 2 {
		text = fmt.Appendf(text, "key%d = 1\n", 99-i)
	}
	_, err := Parse("c.toml", text)
	lines := strings.Split(fmt.Sprint(err), "\n")
	if len(lines) != maxReported+1 || !strings.HasPrefix(lines[1], "c.toml, line 6: model.m.key98 ") || lines[maxReported] != "c.toml: and 2 more" {
		t.Errorf("got %v", err)
	}
}

func TestFilesThatAreNoConfig(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "c.toml: model is missing",
		strings.Repeat("#\n", maxBytes):    "c.toml: a config has at most",
		"\x93NUMPY\x01\x00":                "c.toml, line 1: this is not valid TOML",
		"a = " + strings.Repeat("[", 5e04): "c.toml, line 1: a is not written as TOML needs",
	} {
		if _, err := Parse("c.toml", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestHugeInputGetsAShortRefusal(t *testing.T) {
	var keys, inline strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&keys, "k%d=1\n", i)
		fmt.Fprintf(&inline, "k%d=1,", i)
	}
	long := strings.Repeat("x", 900_000)
	for _, c := range [][2]string{
		{keys.String(), "at most 20000 keys"},
		{"a = [{" + inline.String() + "z=1}]", "at most 20000 keys"},
		{strings.Repeat("a.", 100_000) + "a = 1", "at most 20000 keys"},
		{oneModel + long + " = 1", "line 5: the key that begins"},
		{"[model." + long + "]", "line 1: the key that begins"},
		{oneModel + long + " 1", "line 5: "},
		{oneModel + "timeout = '" + long + "'", "write it with a unit"},
		{oneModel + "aggregator = '" + long + "'", "line 5: model.m.aggregator"},
	} {
		if _, err := Parse("c.toml", []byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) || len(err.Error()) > 1000 {
			t.Errorf("got %.1100v, want %s", err, c[1])
		}
	}
}

// However a config is cut short or mistyped, it is either valid or refused with a line.
func TestEveryTypoIsLocated(t *testing.T) {
	const text = "sync = 'auto'\r\n[nats]\nadvertise = [\n\"é\",\n]\n" + oneModel + "budget = { p = 1, q = inf }\n"
	for i := range len(text) {
		for _, typo := range []string{"", "\n", "\r", "[", "]", "{", ".", "=", `"`, "é"} {
			for _, mistyped := range []string{text[:i] + typo, text[:i] + typo + text[i+1:]} {
				_, err := Parse("c.toml", []byte(mistyped))
				if err != nil && !strings.HasPrefix(err.Error(), "c.toml, line ") && !strings.Contains(err.Error(), "model is missing") {
					t.Errorf("%q: %v", mistyped, err)
				}
			}
		}
	}
}

func TestAStartingModelGivesTheSize(t *testing.T) {
	folder := t.TempDir()
	path, start := filepath.Join(folder, "c.toml"), filepath.Join(folder, "start.npy")
	if err := modelfile.Write(start, []float64{1, 2, 3}, modelfile.Flat(3)); err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(folder, "huge.json"), "[1e39]")
	const model = "[model.m]\nclients = 1\noptimizer.step = 1\n"

	write(t, path, model+"init = 'start.npy'")
	if c, err := Check(path); err != nil || c.Models[0].Init != start || c.Models[0].Size != 3 || c.Models[0].Plan.Round.Size != 3 {
		t.Errorf("got %+v, %v", c, err)
	}
	for keys, want := range map[string]string{
		"init = 'start.npy'\nsize = 4": "line 5: model.m.size is 4, but " + start + " has 3 values",
		"init = 'absent.npy'":          "line 4: model.m.init cannot be used: " + folder + "/absent.npy: no such file",
		"init = 'huge.json'":           "line 4: model.m.init cannot be used: " + folder + "/huge.json: value 0",
	} {
		write(t, path, model+keys)
		if _, err := Check(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestRunningStatisticsReachTheOptimizer(t *testing.T) {
	folder := t.TempDir()
	layout := modelfile.Layout{Tensors: []modelfile.Tensor{
		{Name: "bn.bias", Shape: []int{2}, Type: "float32", Offset: 0},
		{Name: "bn.running_mean", Shape: []int{2}, Type: "float32", Offset: 2},
		{Name: "bn.running_var", Shape: []int{2}, Type: "float32", Offset: 4},
	}}
	if err := modelfile.Write(filepath.Join(folder, "start.safetensors"), make([]float64, 6), layout); err != nil {
		t.Fatal(err)
	}
	c, err := Parse(filepath.Join(folder, "c.toml"), []byte(strings.Replace(oneModel, "size = 4", "init = 'start.safetensors'", 1)))
	if err != nil {
		t.Fatal(err)
	}
	want := []optim.Statistic{{Offset: 2, Length: 2}, {Offset: 4, Length: 2, NonNegative: true}}
	if got := c.Models[0].Plan.Optimizer.Statistics; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFindAndLoad(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	write(t, LocalPath, oneModel)
	if path, err := Find("other.toml"); path != "other.toml" || err != nil {
		t.Errorf("got %q, %v", path, err)
	}
	path, err := Find("")
	if err != nil {
		t.Fatal(err)
	}
	if c, err := Load(path); err != nil || c.Path != filepath.Join(folder, LocalPath) || c.StateDir != filepath.Join(folder, "state") {
		t.Errorf("got %+v, %v", c, err)
	}
	for _, path := range []string{"absent.toml", folder} {
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}
