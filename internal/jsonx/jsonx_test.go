package jsonx

import (
	"math"
	"testing"
)

func TestNumbersThatJSONCannotHoldBecomeNull(t *testing.T) {
	got := string(Marshal(map[string]any{"b": []float64{1.5, math.Inf(-1)}, "a": new(math.NaN())}))
	if want := `{"a":null,"b":[1.5,null]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
