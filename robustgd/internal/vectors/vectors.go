// Package vectors holds reference values for every formula of the library, computed by a separate
// implementation. Only tests import it.
package vectors

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"math"
)

//go:embed reference.json
var reference []byte

// Case is one call of a function. A number passes when |got − want| ≤ Atol + Rtol·|want|.
type Case struct {
	In, Out    Values
	Rtol, Atol float64
}

// Values are named arguments or results. The text "inf" stands for +∞.
type Values map[string]any

// Load returns the cases of each function.
func Load() (map[string][]Case, error) {
	var cases map[string][]Case
	err := json.Unmarshal(reference, &cases)
	return cases, err
}

// Float returns a number, or 0 if there is none of that name.
func (v Values) Float(name string) float64 { return number(v[name]) }

// Int returns a whole number.
func (v Values) Int(name string) int { return int(v.Float(name)) }

// Text returns a string.
func (v Values) Text(name string) string { return fmt.Sprint(v[name]) }

// Vector returns a list of numbers.
func (v Values) Vector(name string) []float64 { return vector(v[name]) }

// Matrix returns a list of lists of numbers.
func (v Values) Matrix(name string) (rows [][]float64) {
	for _, row := range v[name].([]any) {
		rows = append(rows, vector(row))
	}
	return rows
}

func vector(list any) (numbers []float64) {
	for _, item := range list.([]any) {
		numbers = append(numbers, number(item))
	}
	return numbers
}

func number(v any) float64 {
	if v == "inf" {
		return math.Inf(1)
	}
	n, _ := v.(float64)
	return n
}

// Mismatches describes each expected result that got lacks or has wrong. Results are bool, float64 or []float64.
func (c Case) Mismatches(got Values) (problems []string) {
	for name, want := range c.Out {
		var matches bool
		switch value := got[name].(type) {
		case bool:
			matches = value == want
		case float64:
			matches = c.near(value, number(want))
		case []float64:
			wanted := vector(want)
			matches = len(value) == len(wanted)
			for i := 0; matches && i < len(value); i++ {
				matches = c.near(value[i], wanted[i])
			}
		}
		if !matches {
			problems = append(problems, fmt.Sprintf("%s = %v, want %v", name, got[name], want))
		}
	}
	return problems
}

func (c Case) near(got, want float64) bool {
	return got == want || !math.IsInf(want, 0) && math.Abs(got-want) <= c.Atol+c.Rtol*math.Abs(want)
}
