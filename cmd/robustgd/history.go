package main

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/store"
)

type historyCommand struct {
	modelArgs
	CSV bool `help:"Print CSV." name:"csv"`
}

func (historyCommand) Help() string {
	return `It lists rounds with their loss, spent and evaluators' figures: the last 300, and up to 700 earlier ones. With --json it prints one object a line. The daemon may be running or stopped.

Examples:

	robustgd history digits
	robustgd history digits --csv > digits.csv`
}

func (c historyCommand) Run(ctx context.Context) error {
	if c.CSV && c.JSON {
		return usageError{errors.New("choose --csv or --json, not both")}
	}
	rows, err := c.fromDaemon(ctx)
	if c.onlyStored(err) {
		err = c.readStored(c.Model, func(m store.Model, newest *store.Snapshot) error {
			history, err := experiment.LoadHistory(m, newest)
			rows = history.From(0)
			return err
		})
	}
	switch {
	case err != nil:
		return err
	case c.JSON:
		for _, row := range rows {
			if err := printJSON(row); err != nil {
				return err
			}
		}
		return nil
	case c.CSV:
		return csv.NewWriter(os.Stdout).WriteAll(tabulate(rows, spreadsheetText, exactFigure))
	}
	t := newTable()
	for _, cells := range tabulate(rows, func(name string) string { return name }, figure) {
		fmt.Fprintln(t, strings.Join(cells, "\t"))
	}
	return t.Flush()
}

func (c historyCommand) fromDaemon(ctx context.Context) ([]experiment.Row, error) {
	conn, err := c.dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Rounds(ctx, string(c.Model))
}

// tabulate returns a heading and the rows, with a column for each figure that any has.
func tabulate(rows []experiment.Row, text func(string) string, number func(float64) string) [][]string {
	reported := map[string]float64{}
	for _, row := range rows {
		maps.Copy(reported, row.Metrics)
	}
	names, heading := slices.Sorted(maps.Keys(reported)), []string{"round", "ts", "loss", "spent"}
	for _, name := range names {
		for slices.Contains(heading, text(name)) { // such as an evaluator's loss
			name = "metrics." + name
		}
		heading = append(heading, text(name))
	}
	lines := [][]string{heading}
	for _, row := range rows {
		cells := []string{strconv.FormatUint(row.Round, 10), row.Time.String(), number(row.Loss), number(row.Spent)}
		for _, name := range names {
			value, ok := row.Metrics[name]
			if !ok {
				value = math.NaN()
			}
			cells = append(cells, number(value))
		}
		lines = append(lines, cells)
	}
	return lines
}

// spreadsheetText keeps a spreadsheet from running a name as a formula, even one that splits cells at semicolons.
func spreadsheetText(name string) string {
	parts := strings.Split(name, ";")
	for i, part := range parts {
		if strings.IndexAny(strings.TrimLeft(part, ` "`), "=+-@") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

func exactFigure(v float64) string {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return ""
	}
	return strconv.FormatFloat(v, 'g', -1, 64)
}
