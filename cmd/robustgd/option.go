package main

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// option is a flag or an argument, and the field that it sets. It is a pflag.Value.
type option struct {
	name    string
	tag     reflect.StructTag
	target  reflect.Value
	choices []string // nil if any value is allowed
	given   bool     // on the command line
}

func newOption(name string, tag reflect.StructTag, target reflect.Value) *option {
	o := &option{name: name, tag: tag, target: target}
	if enum := tag.Get("enum"); enum != "" {
		o.choices = strings.Split(enum, ",")
	}
	if text := o.String(); text != "" {
		cobra.CheckErr(o.Set(text))
		o.given = false
	}
	return o
}

// String returns the default.
func (o *option) String() string { return o.tag.Get("default") }

// Type returns what stands for the value in the help text.
func (o *option) Type() string {
	if o.target.Kind() == reflect.Bool {
		return "bool"
	}
	return cmp.Or(o.tag.Get("placeholder"), strings.ToUpper(o.name))
}

func (o *option) help() string {
	return strings.ReplaceAll(o.tag.Get("help"), "${enum}", strings.Join(o.choices, ", "))
}

// synopsis is an argument as the usage line shows it.
func (o *option) synopsis() string {
	text := strings.ToUpper(o.name)
	if o.target.Kind() == reflect.Slice {
		text += "..."
	}
	if has(o.tag, "optional") {
		return "[" + text + "]"
	}
	return text
}

// Set takes a value. A list takes several, between commas or one after another, in place of its default.
func (o *option) Set(text string) error {
	if o.choices != nil && !slices.Contains(o.choices, text) {
		return fmt.Errorf("must be one of %s", strings.Join(o.choices, ", "))
	}
	if !o.given {
		o.target.SetZero()
		o.given = true
	}
	return parse(o.target, text)
}

func parse(target reflect.Value, text string) error {
	switch t := target.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return t.UnmarshalText([]byte(text))
	case *time.Duration:
		d, err := time.ParseDuration(text)
		*t = d
		return err
	}
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return parse(target.Elem(), text)
	case reflect.Slice:
		for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
			target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem())))
			if err := parse(target.Index(target.Len()-1), item); err != nil {
				return err
			}
		}
	case reflect.String:
		target.SetString(text)
	case reflect.Bool:
		b, err := strconv.ParseBool(text)
		if err != nil {
			return errors.New("must be true or false")
		}
		target.SetBool(b)
	case reflect.Float64:
		x, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return errors.New("must be a number")
		}
		target.SetFloat(x)
	default:
		return parseWhole(target, text)
	}
	return nil
}

// parseWhole lets an integer be written as 1e6, as in a config.
func parseWhole(target reflect.Value, text string) error {
	const precision = 256 // float64 would round a 64-bit seed
	number, _, err := big.ParseFloat(text, 0, precision, big.ToZero)
	if err != nil || !number.IsInt() {
		return errors.New("must be a whole number")
	}
	if n, accuracy := number.Int64(); target.CanInt() && accuracy == big.Exact && !target.OverflowInt(n) {
		target.SetInt(n)
		return nil
	}
	if n, accuracy := number.Uint64(); target.CanUint() && accuracy == big.Exact {
		target.SetUint(n)
		return nil
	}
	return fmt.Errorf("%s is out of range", text)
}

func (o *option) complete(c *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	if o.name == "model" {
		return modelNames(c), cobra.ShellCompDirectiveDefault
	}
	return o.choices, cobra.ShellCompDirectiveDefault
}
