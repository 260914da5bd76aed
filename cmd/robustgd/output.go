package main

import (
	"fmt"
	"math"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/robustgd/robustgd/internal/jsonx"
)

// jsonFlag is embedded in every command that reports.
type jsonFlag struct {
	JSON bool `help:"Print JSON." name:"json"`
}

func printJSON(v any) error {
	_, err := fmt.Printf("%s\n", jsonx.Marshal(v))
	return err
}

// newTable aligns tab-separated columns on standard output, once flushed.
func newTable() *tabwriter.Writer {
	return tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
}

// figure prints a number for a table. NaN stands for one that is not known, and an infinity for no bound at all.
func figure(v float64) string {
	switch {
	case math.IsNaN(v):
		return "-"
	case math.IsInf(v, 0):
		return "none"
	}
	return fmt.Sprintf("%.6g", v)
}

func firstFew(items []string) string {
	const shown = 8
	text := strings.Join(items[:min(len(items), shown)], ", ")
	if len(items) > shown {
		text += " and others"
	}
	return text
}
