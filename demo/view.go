package demo

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/sim/digits"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// ANSI styles.
const (
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
)

const rowEvery = 50

// view tells the story in lines that fit 80 columns.
type view struct {
	out       io.Writer
	terminal  bool
	onPage    bool
	lastEvent alert.Event
}

func (v *view) paint(style, text string) string {
	if !v.terminal || os.Getenv("NO_COLOR") != "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func (v *view) clearLine() {
	if v.terminal {
		fmt.Fprint(v.out, "\r\x1b[K")
	}
}

func (v *view) bar(style string, fraction float64, width int) string {
	filled := int(math.Round(min(fraction, 1) * float64(width)))
	return v.paint(style, strings.Repeat("█", filled)) + v.paint(faint, strings.Repeat("░", width-filled))
}

// pause returns how long to hold a round back. The first rounds of the attack go slowest.
func (v *view) pause(round uint64) time.Duration {
	switch {
	case v.onPage:
		return pagePace
	case !v.terminal:
		return 0
	case round >= attackFrom && round < attackFrom+30:
		return 80 * time.Millisecond
	}
	return 10 * time.Millisecond
}

func (v *view) introduce(method string) {
	fmt.Fprintf(v.out, "%d clients train a classifier through a real daemon, over TCP, with %s.\n", clients, method)
	fmt.Fprintf(v.out, "%d of them turn hostile at round %d. The daemon is not told which.\n", len(attacks), attackFrom)
	fmt.Fprintln(v.out, v.paint(faint, "Data: "+digits.Credit+"."))
	fmt.Fprintf(v.out, "\n%s\n", v.paint(bold, "round  accuracy  budget spent"))
}

// progress keeps a row for each thing that happens and for every rowEvery rounds. A terminal sees the others pass.
func (v *view) progress(s admin.Status, accuracy float64, raised []admin.Received) {
	var notes []string
	if s.Round == attackFrom {
		for _, a := range attacks {
			notes = append(notes, v.paint(bold, a.client+" "+a.story))
		}
	}
	for _, a := range raised {
		if a.Client != "" || a.Event != v.lastEvent { // the budget's alert can come again
			notes = append(notes, v.describe(a.Alert))
		}
		if a.Client == "" {
			v.lastEvent = a.Event
		}
	}

	spent, style := 0.0, green
	if s.Budget > 0 { // it is measured over the first rounds
		spent = s.Spent / s.Budget
	}
	if spent > 1 {
		style = red
	}
	row := fmt.Sprintf("%5d  %7.1f%%  %s %4.0f%%", s.Round, 100*accuracy, v.bar(style, spent, 10), 100*spent)
	v.clearLine()
	switch {
	case len(notes) > 0:
		for _, note := range notes {
			fmt.Fprintf(v.out, "%s  %s\n", row, note)
		}
	case s.Round%rowEvery == 0:
		fmt.Fprintln(v.out, row)
	case v.terminal:
		fmt.Fprint(v.out, row)
	}
}

func (v *view) describe(a admin.Alert) string {
	style := map[string]string{"error": red, "warn": yellow, "info": green}[a.Level]
	blamed := make([]string, len(a.Suspects))
	for i, s := range a.Suspects {
		blamed[i] = s.Client
	}
	return v.paint(style, "alert "+string(a.Event)) + " " + cmp.Or(a.Client, strings.Join(blamed, ", "))
}

func (v *view) conclude(r Result, heldOut int) {
	fmt.Fprintf(v.out, "\n%s\n", v.paint(bold, fmt.Sprintf("Accuracy on %d held-out images, after three runs of %d rounds", heldOut, r.Rounds)))
	line := func(label, style string, accuracy float64) {
		fmt.Fprintf(v.out, "  %-29s %s %5.1f%%\n", label, v.bar(style, accuracy, 30), 100*accuracy)
	}
	line("no attack", green, r.AccuracyClean)
	line("attacked, plain mean", red, r.AccuracyUndefended)
	line("attacked, robustgd's default", green, r.Accuracy)
	fmt.Fprintf(v.out, "\nAttackers: %s. The daemon suspects: %s.\n", strings.Join(r.Attackers, ", "), cmp.Or(strings.Join(r.Suspects, ", "), "nobody"))
	fmt.Fprintln(v.out, "To run a daemon of your own: robustgd init --preset try")
}
