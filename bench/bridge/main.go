//go:build linux

// Command bridge lends the real engine and its rules to the comparisons in bench/compare, so that robustgd
// and its peers get the very same vectors.
//
// A request on standard input is a line of JSON, then a row of float32 values for each client that it names.
// The reply is a line of JSON, then one row.
//
//	start      begins a model, and returns its parameters
//	step       takes a step, and returns the new parameters
//	model      returns the model, which under some methods differs from the parameters
//	preview    returns the gradient that a step would apply, and leaves the engine as it is
//	aggregate  applies the rule alone
package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/alert"
)

type request struct {
	Do string `json:"do"`

	Config string    `json:"config"` // the keys of a model's table, in TOML
	Seed   uint64    `json:"seed"`
	Start  []float64 `json:"start"` // the first model; zeros if absent

	Clients  []string  `json:"clients"`
	Losses   []float32 `json:"losses"`   // by client; 1 if absent
	Examples []uint32  `json:"examples"` // that each client claims; none if absent
	Seconds  float64   `json:"seconds"`  // how long to go on timing
}

type reply struct {
	Quarantined []string      `json:"quarantined"`
	StepSizes   []float64     `json:"step_sizes"`
	Alerts      []alert.Alert `json:"alerts"`
	timing
}

func main() {
	if err := serve(bufio.NewReader(os.Stdin), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "bridge:", err)
		os.Exit(1)
	}
}

func serve(in *bufio.Reader, out io.Writer) error {
	var m model
	for {
		line, err := in.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var r request
		if err := json.Unmarshal(line, &r); err != nil {
			return err
		}
		if err := m.read(in, r); err != nil {
			return err
		}
		answer, row, err := m.handle(r)
		if err != nil {
			return fmt.Errorf("%s: %w", r.Do, err)
		}
		if _, err := fmt.Fprintf(out, "%s\n%s", jsonx.Marshal(answer), simd.Bytes(row)); err != nil {
			return err
		}
	}
}
