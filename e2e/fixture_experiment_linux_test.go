package e2e

import (
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

// experimentModel uses what is stored since format 2, beyond what [fixtureModel] does.
const experimentModel = `checkpoint_space = "0"
[model.m]
size = 4096
clients = 1
compression = "4bit"
optimizer.step = "auto"
evaluation.metric = "accuracy"
`

// experimentState is what a daemon shows of an experiment and of the one before it. Vectors are given as checksums.
type experimentState struct {
	Site                        transport.Credentials
	Model, Published, Best, Old uint32
	History                     string
}

func (s *experimentState) readFrom(l *lab) {
	sum := func(values []float32) uint32 { return crc32.ChecksumIEEE(simd.Bytes(values)) }
	site := s.Site
	site.URL = l.URL()
	s.Model, s.Best, s.History = sum(l.export("m")), sum(l.export("m", "--best")), l.Command("history", "m", "--json")
	s.Published = sum(daemontest.Dial(l.t, site).Params("m", "site").Values)
	l.Command("reset", "m", "--to", "1")
	s.Old = sum(l.export("m"))
}

func makeExperimentFixture(t *testing.T, dir string) {
	gradient := "[" + strings.Join(slices.Repeat([]string{"1, -2"}, 2048), ",") + "]"
	l := newLab(t, experimentModel)
	l.step(3, gradient)
	l.Command("reset", "m")
	l.step(5, gradient)
	l.report(l.evaluate(l.Enrol("judge", transport.RoleEvaluator), "")(), map[string]float64{"accuracy": 0.9})
	l.step(2, gradient)
	l.Command("backup", "--out", filepath.Join(dir, "experiment.tar.gz"))
	s := experimentState{Site: l.site}
	s.readFrom(l)
	writeExpected(t, filepath.Join(dir, "experiment.json"), s)
}

func TestTheExperimentsOfEveryFormatOpenWhole(t *testing.T) {
	t.Parallel()
	for format := 2; format <= store.Format; format++ {
		dir := fmt.Sprint("testdata/format-", format)
		want := readExpected[experimentState](t, filepath.Join(dir, "experiment.json"))
		l := &lab{t: t, Daemon: daemontest.New(t, fmt.Sprintf("nats.listen = %q\n%s", daemontest.FreeAddress(t), experimentModel))}
		l.Command("restore", filepath.Join(dir, "experiment.tar.gz"))
		l.Serve()
		got := experimentState{Site: want.Site}
		got.readFrom(l)
		if fmt.Sprint(got) != fmt.Sprint(want) || len(l.Log.Events("config_changed")) > 0 {
			t.Errorf("format %d opened as\n%+v, not\n%+v", format, got, want)
		}
	}
}
