package config

import (
	"maps"
	"testing"
)

func TestWeightsHoweverTheyAreTyped(t *testing.T) {
	want := map[string]float64{"site-a": 10000, "007": 0.5, "beta": 1}
	for _, text := range []string{
		"[model.m.weights]\nsite-a = 10000\n007 = 0.5\nbeta = 1",
		"[model.m.weights]\r\n\"site-a\" = 10_000\r\n'007' = 5e-1\r\nbeta = 1.0\r\n",
		"weights = { site-a = 1e4, 007 = 0.5, beta = 1 }",
	} {
		if got := parse(t, oneModel+text).Models[0].Weights; !maps.Equal(got, want) {
			t.Errorf("%q gave %v, want %v", text, got, want)
		}
	}
}

func TestMistakesInWeightsNameTheirLine(t *testing.T) {
	const table = "[model.m.weights]\na = 1\n"
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{table + `b = "10,000"`, 7, "model.m.weights.b must be a number, such as 0.5, not text"},
		{table + "b = 0", 7, "model.m.weights.b must be a finite number above 0, not 0"},
		{table + "b = -1", 7, "model.m.weights.b must be a finite number above 0"},
		{table + "b = nan", 7, "model.m.weights.b must be a finite number above 0"},
		{table + "b = 1e12", 5, "model.m.weights run from 1 to 1e+12"},
		{table + `"St Mary" = 2`, 5, `model.m.weights has the client "St Mary", but a name must be`},
		{table + "b.example = 2", 7, "model.m.weights.b must be a number, such as 0.5, not a table"},
		{table + "rounds = 100", 7, "model.m.weights.rounds is unknown here; it belongs in [model.NAME]"},
		{table + "tolerate = 2", 7, "model.m.weights.tolerate is unknown here; it belongs in [model.NAME]"},
		{table + "claimed_weights = true", 7, "model.m.weights.claimed_weights is unknown here; it belongs in [model.NAME]"},
		{"weights = [1, 2]", 5, "model.m.weights must be a table"},
		{"[weights]\na = 1", 5, "weights is unknown here; it belongs in [model.NAME]"},
		{"aggregator = 'median'\n" + table, 6, "model.m.weights need aggregator = \"auto\""},
		{"aggregator = 'median'\nclaimed_weights = true", 6, "model.m.claimed_weights need aggregator = \"auto\""},
	} {
		wantMistake(t, oneModel+c.text, c.line, c.want)
	}
}
