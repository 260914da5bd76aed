// Package jsonx writes the JSON of every robustgd interface in one dialect: keys of maps are sorted,
// and a number that JSON cannot hold (an infinity or NaN) becomes null.
package jsonx

import (
	"errors"
	"math"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var dialect = json.JoinOptions(
	json.Deterministic(true),
	jsontext.AllowInvalidUTF8(true), // error messages may quote a client's bytes
	json.WithMarshalers(json.MarshalToFunc(func(enc *jsontext.Encoder, v float64) error {
		if math.IsInf(v, 0) || math.IsNaN(v) {
			return enc.WriteToken(jsontext.Null)
		}
		return errors.ErrUnsupported // the usual encoding
	})),
)

// Marshal returns v on one line. It panics if v's type has no JSON form, which no input can cause.
func Marshal(v any) []byte {
	data, err := json.Marshal(v, dialect)
	if err != nil {
		panic(err)
	}
	return data
}
