//go:build linux

package main

import (
	"bufio"
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/simd"
)

const start = `{"do": "start", "config": "size = 2\nclients = 3\naggregator = 'median'\noptimizer.step = 0.5"}` + "\n"

func withRows(do string) string {
	return `{"do": "` + do + `", "clients": ["a", "b", "c"]}` + "\n" + string(simd.Bytes([]float32{1, 90, 2, 4, -70, 6}))
}

func TestTryingTheRuleTakesNoStep(t *testing.T) {
	var out bytes.Buffer
	if err := serve(bufio.NewReader(strings.NewReader(start+withRows("aggregate")+withRows("step"))), &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range [][]float32{{0, 0}, {1, 6}, {-0.5, -3}} {
		line, err := out.ReadString('\n')
		if got := simd.Values[float32](out.Next(8)); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v after %q (%v), want %v", got, line, err, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for requests, want := range map[string]string{
		`{"do": "step"}` + "\n":              "no model has been started",
		withRows("step"):                     "3 gradients came for a model of 0 clients",
		start + withRows("fly"):              "unknown request",
		start + `{"do": "aggregate"}` + "\n": "no gradients came",
	} {
		err := serve(bufio.NewReader(strings.NewReader(requests)), new(bytes.Buffer))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", requests, err, want)
		}
	}
}
