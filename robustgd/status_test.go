package robustgd_test

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestTheStandardLibraryWritesUnknownFiguresAsNull(t *testing.T) {
	r := start(t, model(1, 3))
	for _, report := range []any{r.Status(), r.Bounds(), r.Vitals()} {
		if data, err := json.Marshal(report); err != nil || !strings.Contains(string(data), `":null`) {
			t.Errorf("%T gave %s and %v", report, data, err)
		}
	}
}

func TestStatusCountsTheSearchesThatWereCutShort(t *testing.T) {
	s := model(2, 3)
	s.Aggregator = "geometric-median"
	r := start(t, s)
	for _, height := range []float32{2, 0.58, 2} { // the median of the second triangle is barely off its top
		r.step([]float32{-1, 0}, []float32{1, 0}, []float32{0, height})
	}
	if r.restart(); r.Status().Unconverged != 1 {
		t.Errorf("counted %d", r.Status().Unconverged)
	}
}
