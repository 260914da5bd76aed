package main

import (
	"fmt"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	helpWidth = 100
	groupKey  = "group" // the annotation of a flag that holds its heading
)

// printHelp differs from cobra's in wrapping the text, and in giving flags under their groups' headings.
func printHelp(c *cobra.Command, _ []string) {
	usage := c.UseLine()
	if c.HasSubCommands() {
		usage = c.CommandPath() + " COMMAND"
	}
	fmt.Printf("Usage: %s\n\n", usage)
	for line := range strings.SplitSeq(c.Long, "\n") {
		if example, ok := strings.CutPrefix(line, "\t"); ok {
			fmt.Println("    " + example)
		} else {
			fmt.Println(wordwrap.WrapString(line, helpWidth))
		}
	}
	if c.HasSubCommands() {
		fmt.Println("\nCommands:")
	}
	for _, sub := range c.Commands() {
		if sub.IsAvailableCommand() {
			fmt.Printf("  %-*s  %s\n", sub.NamePadding(), sub.Name(), sub.Short)
		}
	}

	var headings []string
	groups := map[string]*pflag.FlagSet{}
	c.Flags().VisitAll(func(f *pflag.Flag) {
		heading := "Flags"
		if group := strings.Join(f.Annotations[groupKey], ""); group != "" {
			heading = group
		}
		if groups[heading] == nil {
			headings, groups[heading] = append(headings, heading), &pflag.FlagSet{}
		}
		groups[heading].AddFlag(f)
	})
	for _, heading := range headings {
		fmt.Printf("\n%s:\n%s", heading, groups[heading].FlagUsagesWrapped(helpWidth))
	}
}
