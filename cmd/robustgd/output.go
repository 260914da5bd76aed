package main

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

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

// makeStdoutPrivate comes before a password is printed. A shell's "> FILE" usually makes a file that everyone may read.
func makeStdoutPrivate() {
	if info, err := os.Stdout.Stat(); err == nil && info.Mode().IsRegular() && info.Mode()&0o004 != 0 {
		_ = os.Stdout.Chmod(0o600) // the password is shown only once, so it is printed even where modes cannot be set
	}
}

// table aligns tab-separated columns on standard output, once flushed.
type table struct {
	*tabwriter.Writer
	out *bufio.Writer // or each cell would be a system call
}

func newTable() table {
	out := bufio.NewWriter(os.Stdout)
	return table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), out}
}

func (t table) Flush() error { return errors.Join(t.Writer.Flush(), t.out.Flush()) }

// ago prints a moment for a table, as in "3 minutes ago".
func ago(at *time.Time, ifNone string) string {
	if at == nil {
		return ifNone
	}
	return humanize.Time(*at)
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
