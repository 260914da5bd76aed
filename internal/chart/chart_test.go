package chart_test

import (
	"bytes"
	"encoding/xml"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/robustgd/robustgd/internal/chart"
)

func draw(t *testing.T, name string, log bool, ys ...float64) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	series := chart.Series{Name: "a <b> & c", X: []float64{1, 2, 3}[:len(ys)], Y: ys, Low: ys, High: ys}
	err := chart.Save(path, chart.Chart{X: chart.Axis{Label: "across", Log: log}, Y: chart.Axis{Label: "upwards", Log: log}, Series: []chart.Series{series}})
	if err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAwkwardValuesStillGiveAPicture(t *testing.T) {
	for _, log := range []bool{false, true} {
		for _, ys := range [][]float64{{}, {5}, {5, 5, 5}, {0, -1, 0}, {math.NaN(), math.Inf(1), 1}, {1e-299, 1, 1e99}, {1e-320, 1e308}} {
			if _, err := png.Decode(bytes.NewReader(draw(t, "plot.PNG", log, ys...))); err != nil {
				t.Errorf("%v: %v", ys, err)
			}
		}
	}
}

func TestAnSVGHasItsLabelsAsText(t *testing.T) {
	data := draw(t, "plot.svg", true, 1, 10, 10000)
	if err := xml.Unmarshal(data, new(struct{})); err != nil {
		t.Error(err)
	}
	for _, label := range []string{"across", "upwards", "a &lt;b&gt; &amp; c", ">10000<"} {
		if !bytes.Contains(data, []byte(label)) {
			t.Errorf("no %q", label)
		}
	}
}

func TestEachLineOfATitleIsDrawnApart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chart.svg")
	if err := chart.Save(path, chart.Chart{Title: "first\nsecond"}); err != nil {
		t.Fatal(err)
	}
	if file, _ := os.ReadFile(path); !bytes.Contains(file, []byte(">first</text>")) || !bytes.Contains(file, []byte(">second</text>")) {
		t.Errorf("got %s", file)
	}
}
