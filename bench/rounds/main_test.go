//go:build linux

package main

import (
	"bytes"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

func TestEveryFigureIsMeasured(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the binary")
	}
	var out bytes.Buffer
	f := flags{
		Sizes: []int{1000}, Clients: 5, Aggregator: "auto", Sync: "always", TLS: true,
		Duration: 200 * time.Millisecond, Idle: 10 * time.Millisecond, Dir: t.TempDir(), JSON: true,
	}
	if err := run(t.Context(), f, &out); err != nil {
		t.Fatal(err)
	}
	var results []result
	if err := json.Unmarshal(out.Bytes(), &results); err != nil || len(results) != 1 {
		t.Fatalf("%v: %s", err, &out)
	}
	r := results[0]
	if min(r.RoundsPerSecond, r.ServerCPU, r.ClientCPU, r.IdleRSS, r.Ready) <= 0 || r.PeakRSS < r.IdleRSS {
		t.Errorf("a figure is missing: %s", &out)
	}
	if r.GradientsPerRound != 5 || r.Warnings != 0 {
		t.Errorf("the rounds were not full and honest: %s", &out)
	}
}
