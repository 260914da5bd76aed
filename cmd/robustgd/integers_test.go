package main

import (
	"math"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestIntegerFlags(t *testing.T) {
	var flags struct {
		Count *int
		Steps int64 `default:"1_000"`
		Seed  uint64
	}
	parser := kong.Must(&flags, wholeNumbers())
	_, err := parser.Parse([]string{"--count=-2.5e6", "--seed", "18446744073709551615"})
	if err != nil || *flags.Count != -2_500_000 || flags.Steps != 1000 || flags.Seed != math.MaxUint64 {
		t.Errorf("got %+v and %v", flags, err)
	}
	for arg, want := range map[string]string{
		"--count=1.5": "whole", "--count=inf": "whole", "--count=ten": "whole",
		"--steps=1e19": "range", "--steps=1e99999999": "range", "--seed=-1": "range", "--seed=18446744073709551616": "range",
	} {
		if _, err := parser.Parse([]string{arg}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", arg, err)
		}
	}
}
