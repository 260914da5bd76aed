package main

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"
)

type sampleCommand struct {
	Model    name   `arg:""`
	Names    []name `arg:"" optional:""`
	Count    *int
	MaxSteps int64 `default:"1_000"`
	Seed     uint64
	Methods  []string `default:"gd,agd"`
	Task     string   `default:"a" enum:"a,b"`
	Left     float64  `xor:"side"`
	Right    float64  `xor:"side"`
	jsonFlag
}

func (*sampleCommand) Run(context.Context) error { return nil }

func parseSample(line string) (c sampleCommand, err error) {
	command := declare("sample", "", &c)
	command.SilenceErrors, command.SilenceUsage = true, true
	command.SetArgs(append([]string{}, strings.Fields(line)...))
	err = command.Execute()
	return c, err
}

func TestFlagsAndArgumentsFillTheStruct(t *testing.T) {
	c, err := parseSample("m --count=-2.5e6 x --seed 18446744073709551615 --methods tmm,gd --methods agd --json y --left -1")
	if err != nil || *c.Count != -2_500_000 || c.MaxSteps != 1000 || c.Seed != math.MaxUint64 || !c.JSON || c.Left != -1 || c.Task != "a" ||
		c.Model != "m" || !slices.Equal(c.Names, []name{"x", "y"}) || !slices.Equal(c.Methods, []string{"tmm", "gd", "agd"}) {
		t.Errorf("got %+v and %v", c, err)
	}
}

func TestMistakesOnTheCommandLineAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"m --count=1.5": "whole", "m --count=inf": "whole", "m --count=ten": "whole",
		"m --max-steps=1e19": "range", "m --max-steps=1e99999999": "range", "m --seed=-1": "range", "m --seed=18446744073709551616": "range",
		"": "MODEL is missing", "m a.b": `"a.b" is not`, "m --task c": "one of a, b", "m --left x": "a number", "m --left 1 --right 2": "left right",
	} {
		if _, err := parseSample(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", line, err)
		}
	}
}
