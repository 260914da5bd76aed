// Package layers holds the source to the direction of imports that docs/architecture.md gives.
package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/robustgd/robustgd/"

const (
	pure    = `refusal|internal/(codec|jsonx|limits|names|pnorm|setting|simd)`
	theory  = `internal/(optim|bound|risk)`
	library = `robustgd(/.*)?|internal/round`
	shared  = `internal/(admin|broker|broker/mqtt|cluster|daemontest|experiment|logs|store|testneed)` // the daemon's parts that commands or other tests use too
	system  = `(net|os|syscall|log|io/fs|path/filepath|golang.org/x/sys|github.com/nats-io|go.uber.org/zap)(/.*)?`
	server  = `github.com/nats-io/nats-server/.*`
)

// rule holds patterns for whole paths.
type rule struct {
	folders string
	ours    string // the packages of this module that they may import
	never   string // the others that they may not
	noClock bool
}

// A file obeys the first rule that matches its folder. A rule allows only folders whose own rule is as strict,
// so it holds of indirect imports too.
var rules = []rule{
	{folders: pure, ours: pure, never: system + `|gonum.org/.*`, noClock: true},
	{folders: theory, ours: pure + `|` + theory, never: system, noClock: true},
	{folders: library, ours: pure + `|` + theory + `|` + library, never: system, noClock: true},
	{folders: `internal/sim/.*`, ours: pure + `|` + theory + `|` + library + `|internal/sim/.*`, never: system, noClock: true},
	{folders: `transport(/client)?`, ours: pure + `|transport`, never: server + `|gonum.org/.*`},
	{folders: `daemon/internal/(model|params)`, ours: pure + `|` + theory + `|internal/(admin|codec|store)|daemon/internal/params|modelfile|config|transport|` + library, never: `(net|os|log|github.com/nats-io)(/.*)?`, noClock: true},
	{folders: `daemon(/.*)?|` + shared, ours: pure + `|` + theory + `|` + shared + `|modelfile|config|(daemon|transport)(/.*)?|` + library},
	{folders: `modelfile|internal/.*`, ours: pure, never: server},
	{folders: `config`, ours: pure + `|modelfile|transport|robustgd(/.*)?`, never: server},
}

var clock = regexp.MustCompile(`\btime\.(Now|Since|Until|Sleep|After|Tick|New)\w*\(`)

func matches(pattern, text string) bool {
	return regexp.MustCompile(`^(` + pattern + `)$`).MatchString(text)
}

func TestImportsPointOneWay(t *testing.T) {
	tree := os.DirFS("../..")
	checked := make([]int, len(rules))
	for _, depth := range []string{"*/*.go", "*/*/*.go", "*/*/*/*.go", "*/*/*/*/*.go"} {
		names, _ := fs.Glob(tree, depth) // the pattern is valid
		for _, name := range names {
			folder := name[:strings.LastIndexByte(name, '/')]
			i := slices.IndexFunc(rules, func(r rule) bool { return matches(r.folders, folder) })
			if i < 0 || strings.HasSuffix(name, "_test.go") {
				continue
			}
			source, err := fs.ReadFile(tree, name)
			if err != nil {
				t.Fatal(err)
			}
			rules[i].check(t, name, source)
			checked[i]++
		}
	}
	if i := slices.Index(checked, 0); i >= 0 {
		t.Errorf("no file is in %s", rules[i].folders)
	}
}

func (r rule) check(t *testing.T, name string, source []byte) {
	file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
	if err != nil {
		t.Fatal(err)
	}
	for _, spec := range file.Imports {
		imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
		if ours && !matches(r.ours, imported) || !ours && matches(r.never, imported) {
			t.Errorf("%s must not import %s", name, imported)
		}
	}
	if r.noClock && clock.Match(source) {
		t.Errorf("%s must not use the clock, as in %s...)", name, clock.Find(source))
	}
}
