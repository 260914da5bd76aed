package modelfile

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"
)

func TestListedBuffersSurviveAnExport(t *testing.T) {
	plain := Layout{Tensors: []Tensor{
		{Name: "bn.running_mean", Type: "float32"}, {Name: "u", Type: "float32", Offset: 1}, {Name: "w", Type: "float32", Offset: 2},
	}}
	marked, err := plain.WithStatistics(map[string]bool{"u": true})
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "m.safetensors")
	if err := Write(path, []float64{1, 2, 3}, marked); err != nil {
		t.Fatal(err)
	}
	read, err := Inspect(path)
	if got, want := read.Statistics(), map[string]bool{"bn.running_mean": true, "u": true}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if plain.Statistics()["u"] {
		t.Error("the first layout changed too")
	}
}

func TestAnUnreadableListOfBuffersIsRefused(t *testing.T) {
	layout := Flat(1)
	layout.Metadata = map[string]string{buffersKey: "u, v"}
	if err := layout.Check(); err == nil || !strings.Contains(err.Error(), buffersKey) {
		t.Errorf("got %v", err)
	}
}
