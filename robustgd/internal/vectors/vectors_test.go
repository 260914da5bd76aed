package vectors_test

import (
	"maps"
	"testing"

	"github.com/robustgd/robustgd/robustgd/internal/vectors"
)

type values = vectors.Values

// A runner computes one function's results with the library's own code.
type runner func(in values) values

func TestEveryReferenceCase(t *testing.T) {
	all, err := vectors.Load()
	if err != nil {
		t.Fatal(err)
	}
	runners := map[string]runner{}
	for _, group := range []map[string]runner{descentRunners, momentumRunners, experimentRunners, saddleRunners} {
		maps.Copy(runners, group)
	}
	if len(runners) != len(all) {
		t.Errorf("%d runners for %d functions", len(runners), len(all))
	}
	for name, cases := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if runners[name] == nil {
				t.Fatal("no runner")
			}
			for i, c := range cases {
				if testing.Short() && c.In.Float("n")*c.In.Float("runs") > 1000 {
					continue
				}
				for _, problem := range c.Mismatches(runners[name](c.In)) {
					t.Errorf("case %d: %s", i, problem)
				}
			}
		})
	}
}

func TestWrongResultsAreMismatches(t *testing.T) {
	c := vectors.Case{Out: values{"x": 1.0, "big": "inf", "list": []any{1.0, 2.0}, "ok": true}, Rtol: 1e-3}
	for _, got := range []values{{}, {"x": 1.01, "big": 1e308, "list": []float64{1}, "ok": false}} {
		if problems := c.Mismatches(got); len(problems) != len(c.Out) {
			t.Errorf("%v gave only %q", got, problems)
		}
	}
}

// must makes an error of the library fail the case that met it.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// collect appends a step's results to the lists of the same names.
func collect(lists values, step map[string]float64) {
	for name, v := range step {
		list, _ := lists[name].([]float64)
		lists[name] = append(list, v)
	}
}
