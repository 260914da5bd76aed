// Package setting holds what the settings of every library package share.
//
// Defaults and validation live beside the code that they configure, so a config file, a command-line
// flag and a Go program get the same rules. A setting whose zero is a meaningful choice is a pointer,
// and nil asks for the default.
package setting

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Error blames one setting by its key in the config file, so that a caller can point at its line or flag.
type Error struct {
	Key     string // dotted, as in "optimizer.step"
	Problem string // completes a sentence that starts with the key
}

func (e *Error) Error() string { return e.Key + " " + e.Problem }

// Errorf returns an [Error] for key.
func Errorf(key, format string, args ...any) error {
	return &Error{Key: key, Problem: fmt.Sprintf(format, args...)}
}

// In moves the key of an [Error] into table. Other errors, and nil, pass through.
func In(table string, err error) error {
	if e, ok := errors.AsType[*Error](err); ok {
		return &Error{Key: table + "." + e.Key, Problem: e.Problem}
	}
	return err
}

// Auto stands for the text "auto" in a numeric setting whose field has the tag auto. It fits both int64 and float64.
const Auto = math.MinInt64

// Or returns the value that was set, or fallback.
func Or[T any](set *T, fallback T) T {
	if set == nil {
		return fallback
	}
	return *set
}

// Duration is a [time.Duration] written as text with its unit, such as "30s".
type Duration struct{ time.Duration }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) (err error) {
	if d.Duration, err = time.ParseDuration(string(text)); err != nil {
		return fmt.Errorf(`%q is no duration: write it with a unit, as in "30s", "5m" or "2h"`, text)
	}
	return nil
}
