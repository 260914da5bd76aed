package main

import (
	"fmt"
	"math/big"
	"reflect"

	"github.com/alecthomas/kong"
)

// wholeNumbers lets integer flags take 1e6, as a config does.
func wholeNumbers() kong.Option {
	return kong.OptionFunc(func(k *kong.Kong) error {
		for _, kind := range []reflect.Kind{reflect.Int, reflect.Int64, reflect.Uint64} {
			if err := kong.KindMapper(kind, kong.MapperFunc(decodeWhole)).Apply(k); err != nil {
				return err
			}
		}
		return nil
	})
}

func decodeWhole(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("integer", &text); err != nil {
		return err
	}
	const precision = 256 // float64 would round a 64-bit seed
	number, _, err := big.ParseFloat(text, 0, precision, big.ToZero)
	if err != nil || !number.IsInt() {
		return fmt.Errorf("must be a whole number, not %q", text)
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
