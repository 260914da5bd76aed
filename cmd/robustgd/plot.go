package main

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/robustgd/robustgd/internal/chart"
)

// plotFlag is embedded in every command that draws.
type plotFlag struct {
	Plot plotPath `help:"Draw the result to a .png or .svg file." placeholder:"FILE"`
}

type plotPath string

// UnmarshalText refuses a bad name or a missing folder before a long run.
func (p *plotPath) UnmarshalText(text []byte) error {
	*p = plotPath(text)
	_, err := os.Stat(filepath.Dir(string(text)))
	return cmp.Or(chart.CheckName(string(text)), err)
}

// save draws the charts, if a plot was asked for.
func (f plotFlag) save(charts ...chart.Chart) error {
	if f.Plot == "" {
		return nil
	}
	return chart.Save(string(f.Plot), charts...)
}
