//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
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
	if err := serve(bufio.NewReader(strings.NewReader(start+withRows("aggregate")+withRows("preview")+withRows("step"))), &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range [][]float32{{0, 0}, {1, 6}, {1, 6}, {-0.5, -3}} {
		line, err := out.ReadString('\n')
		if got := simd.Values[float32](out.Next(8)); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v after %q (%v), want %v", got, line, err, want)
		}
	}
}

// A saved state may share memory with its engine, and a preview must not reach the engine through it.
func TestPreviewsLeaveTheTrainingAsItIs(t *testing.T) {
	const size, clients = 40, 7
	train := func(preview bool) []float32 {
		var m model
		if _, _, err := m.handle(request{Do: "start", Config: fmt.Sprintf("size = %d\nclients = %d\noptimizer.step = 0.1", size, clients)}); err != nil {
			t.Fatal(err)
		}
		send := func(do string, random *rand.Rand) {
			values := make([]float32, clients*size)
			for i := range values {
				values[i] = float32(random.NormFloat64()) + float32(i/size/(clients-1))*3
			}
			r := request{Do: do, Clients: strings.Split("abcdefg", "")}
			if err := m.read(bytes.NewReader(simd.Bytes(values)), r); err != nil {
				t.Fatal(err)
			}
			if _, _, err := m.handle(r); err != nil {
				t.Fatal(err)
			}
		}
		for round := range uint64(60) {
			if preview {
				send("preview", rand.New(rand.NewPCG(round, 1)))
			}
			send("step", rand.New(rand.NewPCG(round, 2)))
		}
		return m.engine.Params()
	}
	if with, without := train(true), train(false); !slices.Equal(with, without) {
		t.Errorf("got %v with previews, and %v without", with, without)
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
