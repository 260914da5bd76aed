package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/admin"
)

func printClients(s admin.Status) error {
	const shown = 25
	names := s.ClientOrder()
	names = names[:min(len(names), shown)]

	t := newTable()
	fmt.Fprintln(t, "  CLIENT\tACCEPTED\tREFUSED\tSHARE\tSPENT\tLAST SEEN\tSTANDING")
	for _, name := range names {
		c := s.Clients[name]
		var refused []string
		for _, code := range slices.Sorted(maps.Keys(c.Refused)) {
			refused = append(refused, fmt.Sprintf("%d %s", c.Refused[code], code))
		}
		fmt.Fprintf(t, "  %s\t%d\t%s\t%s%%\t%s\t%s\t%s\n",
			name, c.Accepted, cmp.Or(strings.Join(refused, ", "), "0"), figure(math.Round(1e4*c.Share)/100), figure(c.Spent), ago(c.LastSeen, "-"), standing(c))
	}
	if rest := s.KnownClients - len(names); rest > 0 {
		fmt.Fprintf(t, "  and %d more\n", rest)
	}
	if others := unlistedSuspects(s, len(names)); len(others) > 0 {
		fmt.Fprintf(t, "  also suspect: %s\n", strings.Join(others, ", "))
	}
	return t.Flush()
}

// unlistedSuspects returns the suspects that have no row in a table of so many clients.
func unlistedSuspects(s admin.Status, shown int) []string {
	names := slices.DeleteFunc(s.ClientOrder()[shown:], func(name string) bool { return !s.Clients[name].Suspect })
	return slices.Sorted(slices.Values(append(names, s.MoreSuspects...)))
}

func standing(c admin.ClientStatus) string {
	switch {
	case c.Quarantined:
		return "quarantined: " + c.Reason
	case c.Suspect:
		return "suspect: " + c.Reason
	case c.Silent:
		return "silent"
	case c.LeftOut:
		return "left out: its gradients come too late"
	case c.Ignored:
		return "ignored: the aggregator keeps almost none of its gradients"
	default:
		return "ok"
	}
}
