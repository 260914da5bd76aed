package main

import (
	"fmt"
	"os"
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
