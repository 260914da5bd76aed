package main

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// Commands are declared as structs, and run by cobra. Parsers that read such structs themselves look methods up by
// name, which makes the linker keep every method in the program: a fifth of the binary.
//
// A field with the tag cmd is a subcommand, one with arg an argument, and any other a flag. The other tags are:
//
//	help, placeholder, group   for the help text; ${enum} in help stands for the choices
//	name, short                the name is otherwise the field's, in lower case with hyphens
//	default, enum              the value if none is given, and the only ones allowed
//	optional                   of an argument; if that is a slice, it takes all that are left
//	required, hidden, xor      of a flag; flags with the same xor exclude each other

type runner interface {
	Run(ctx context.Context) error
}

type explainer interface{ Help() string }

// runError marks an error as the command's own. Any other is a mistake on the command line.
type runError struct{ error }

func (e runError) Unwrap() error { return e.error }

// declaration gathers a command from its struct.
type declaration struct {
	*cobra.Command
	arguments []*option
	exclusive map[string][]string
}

// declare returns the command that fills in and runs the struct that target points to.
func declare(name, summary string, target any) *cobra.Command {
	d := &declaration{Command: &cobra.Command{Use: name, Short: summary, Long: summary}, exclusive: map[string][]string{}}
	d.Flags().SortFlags = false
	d.addFields(reflect.ValueOf(target).Elem(), "")
	for _, names := range d.exclusive {
		d.MarkFlagsMutuallyExclusive(names...)
	}
	if e, ok := target.(explainer); ok {
		d.Long += "\n\n" + e.Help()
	}
	d.Args, d.ValidArgsFunction = d.setArguments, d.completeArgument
	d.RunE = func(c *cobra.Command, args []string) error {
		r, ok := target.(runner)
		if !ok {
			return noSuchSubcommand(c, args)
		}
		if err := r.Run(c.Context()); err != nil {
			return runError{err}
		}
		return nil
	}
	if d.HasSubCommands() {
		d.Args, d.ValidArgsFunction = cobra.ArbitraryArgs, nil
	}
	return d.Command
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

func (d *declaration) addFields(fields reflect.Value, group string) {
	for field, value := range fields.Fields() {
		tag, group := field.Tag, cmp.Or(field.Tag.Get("group"), group)
		name := cmp.Or(tag.Get("name"), strings.ToLower(wordStart.ReplaceAllString(field.Name, "$1-$2")))
		switch {
		case field.Anonymous:
			d.addFields(value, group)
		case !field.IsExported():
		case has(tag, "cmd"):
			d.AddCommand(declare(name, tag.Get("help"), value.Addr().Interface()))
		case has(tag, "arg"):
			o := newOption(name, tag, value)
			d.arguments = append(d.arguments, o)
			d.Use += " " + o.synopsis()
			d.Long += "\n\n" + strings.ToUpper(name) + ": " + o.help()
		default:
			d.addFlag(newOption(name, tag, value), group)
		}
	}
}

func has(tag reflect.StructTag, key string) bool {
	_, ok := tag.Lookup(key)
	return ok
}

func (d *declaration) addFlag(o *option, group string) {
	flag := d.Flags().VarPF(o, o.name, o.tag.Get("short"), o.help())
	flag.Hidden, flag.Annotations = has(o.tag, "hidden"), map[string][]string{groupKey: {group}}
	if o.target.Kind() == reflect.Bool {
		flag.NoOptDefVal = "true"
	}
	if set := o.tag.Get("xor"); set != "" {
		d.exclusive[set] = append(d.exclusive[set], o.name)
	}
	if has(o.tag, "required") {
		cobra.CheckErr(d.MarkFlagRequired(o.name))
	}
	cobra.CheckErr(d.RegisterFlagCompletionFunc(o.name, o.complete))
}

func (d *declaration) setArguments(_ *cobra.Command, args []string) error {
	for _, o := range d.arguments {
		taken := min(len(args), 1)
		if o.target.Kind() == reflect.Slice {
			taken = len(args)
		}
		if taken == 0 && !has(o.tag, "optional") {
			return fmt.Errorf("%s is missing", o.synopsis())
		}
		for _, arg := range args[:taken] {
			if err := o.Set(arg); err != nil {
				return fmt.Errorf("%s: %w", strings.ToUpper(o.name), err)
			}
		}
		args = args[taken:]
	}
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q", args[0])
	}
	return nil
}

func (d *declaration) completeArgument(c *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) >= len(d.arguments) {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return d.arguments[len(args)].complete(c, args, typed)
}

func noSuchSubcommand(c *cobra.Command, args []string) error {
	var names []string
	for _, sub := range c.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	if len(args) == 0 {
		return fmt.Errorf("expected one of %s", strings.Join(names, ", "))
	}
	c.SuggestionsMinimumDistance = 2
	if near := c.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("there is no command %q; did you mean %q?", args[0], near[0])
	}
	return fmt.Errorf("there is no command %q", args[0])
}
