package transport

import (
	"bytes"
	"errors"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/robustgd/robustgd/refusal"
)

const jsonShape = `send an array of numbers, or {"round": 7, "grad": [0.1, -0.2]}`

// ParseGradient reads a message on a grad subject: a binary frame, or a whole gradient in JSON.
func ParseGradient(data []byte) (Frame, *refusal.Error) {
	if IsFrame(data) {
		return ParseFrame(data)
	}
	frame, err := readGradient(trimBOM(data))
	if _, isSyntax := errors.AsType[*jsontext.SyntacticError](err); isSyntax {
		frame, err = readGradient(standardJSON(data))
	}
	if err != nil {
		return Frame{}, explain(err)
	}
	return frame, nil
}

func readGradient(data []byte) (Frame, error) {
	r := gradientReader{
		// Given a bytes.Buffer, the decoder works in place.
		dec:   jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)),
		frame: Frame{AnyRound: true, Ack: true, Loss: NoLoss()},
	}
	err := r.message()
	r.frame.Total = len(r.frame.Values)
	return r.frame, err
}

func trimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

// gradientReader goes token by token, because decoding into a struct would read null as 0.
type gradientReader struct {
	dec   *jsontext.Decoder
	frame Frame
}

func (r *gradientReader) message() error {
	var err error
	switch r.dec.PeekKind() {
	case '[':
		err = r.values()
	case '{':
		err = r.object()
	default:
		return refusal.New(refusal.Malformed, "the message is neither a frame that starts with %s nor a JSON gradient: %s", magic, jsonShape)
	}
	if err != nil {
		return err
	}
	end := r.dec.InputOffset()
	if _, err := r.dec.ReadToken(); !errors.Is(err, io.EOF) {
		return &jsontext.SyntacticError{ByteOffset: end, Err: errors.New("there is more text after the gradient; send one gradient a message")}
	}
	return nil
}

func (r *gradientReader) object() error {
	if _, err := r.dec.ReadToken(); err != nil {
		return err
	}
	var seen []string // of the keys that are read
	for r.dec.PeekKind() != '}' {
		key, err := r.dec.ReadToken()
		if err != nil {
			return err
		}
		name := key.String()
		if slices.Contains(seen, name) {
			return refusal.New(refusal.Malformed, "the object has a duplicate %q", name)
		}
		seen = append(seen, name)
		switch name {
		case "grad":
			err = r.values()
		case "round":
			r.frame.AnyRound = false
			r.frame.Round, err = r.wholeNumber("round", 1<<53)
		case "examples":
			err = r.examples()
		case "lineage":
			err = r.lineage()
		case "loss":
			err = r.loss()
		default:
			seen, err = seen[:len(seen)-1], r.dec.SkipValue()
		}
		if err != nil {
			return err
		}
	}
	if r.frame.Values == nil {
		return refusal.New(refusal.Malformed, `the object has no "grad": %s`, jsonShape)
	}
	_, err := r.dec.ReadToken()
	return err
}

func (r *gradientReader) values() error {
	start, err := r.dec.ReadToken()
	if err != nil {
		return err
	}
	if start.Kind() != '[' {
		return refusal.New(refusal.Malformed, `"grad" is not an array: %s`, jsonShape)
	}
	values := make([]float32, 0, bytes.Count(r.dec.UnreadBuffer(), []byte{','})+1)
	for r.dec.PeekKind() != ']' {
		text, err := r.dec.ReadValue()
		if err != nil {
			return err
		}
		if text.Kind() != '0' {
			if notANumber.Match(text) || infinity.Match(text) {
				return nonFinite(len(values), excerpt(text[1:len(text)-1]))
			}
			return refusal.New(refusal.Malformed, "value %d is %s, which is no number", len(values), excerpt(text))
		}
		v, err := strconv.ParseFloat(string(text), 32)
		if err != nil {
			return nonFinite(len(values), excerpt(text))
		}
		values = append(values, float32(v))
	}
	r.frame.Values = values
	_, err = r.dec.ReadToken()
	return err
}

func (r *gradientReader) wholeNumber(key string, most uint64) (uint64, error) {
	text, err := r.dec.ReadValue()
	if err != nil {
		return 0, err
	}
	// Languages with one number type write 7 as 7.0.
	v, err := strconv.ParseFloat(string(text), 64)
	if err != nil || v < 0 || v > float64(most) || v != math.Trunc(v) {
		return 0, refusal.New(refusal.Malformed, `%q is %s, but must be a whole number from 0 to %d`, key, excerpt(text), most)
	}
	return uint64(v), nil
}

func (r *gradientReader) examples() error {
	if r.dec.PeekKind() == 'n' {
		return r.dec.SkipValue()
	}
	n, err := r.wholeNumber("examples", math.MaxUint32)
	r.frame.Examples = uint32(n)
	return err
}

func (r *gradientReader) lineage() error {
	token, err := r.dec.ReadToken()
	switch {
	case err != nil || token.Kind() == 'n':
		return err
	case token.Kind() != '"':
		return refusal.New(refusal.Malformed, `"lineage" must be the string that info gave`)
	}
	r.frame.Lineage = LineageTag(token.String())
	return nil
}

func (r *gradientReader) loss() error {
	text, err := r.dec.ReadValue()
	switch {
	case err != nil || text.Kind() == 'n' || notANumber.Match(text): // as in a frame, NaN means none
		return err
	case text.Kind() != '0' && !infinity.Match(text):
		return refusal.New(refusal.Malformed, `"loss" is %s, which is no number`, excerpt(text))
	}
	v, err := strconv.ParseFloat(string(text), 32)
	if err != nil {
		return refusal.New(refusal.NonFinite, `"loss" is %s, which is no finite float32`, excerpt(text))
	}
	r.frame.Loss = float32(v)
	return nil
}

// These match what Python, C's printf and Arduino's print write for numbers that JSON does not have, in quotes.
var (
	notANumber = regexp.MustCompile(`(?i)^"[-+]?nan(\(\w*\))?"$`)
	infinity   = regexp.MustCompile(`(?i)^"[-+]?(inf|infinity|ovf)"$`)
)

func explain(err error) *refusal.Error {
	if why, ok := errors.AsType[*refusal.Error](err); ok {
		return why
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return refusal.New(refusal.Malformed, "invalid JSON near byte %d: %.80v", syntax.ByteOffset, syntax.Err)
	}
	return refusal.New(refusal.Malformed, "invalid JSON: %.80v", err)
}

// excerpt quotes a client's text in a message, shortened and with no control characters.
func excerpt(text []byte) string {
	const longest = 32
	quoted := strconv.Quote(string(text[:min(len(text), longest)]))
	quoted = string(bytes.ReplaceAll([]byte(quoted[1:len(quoted)-1]), []byte(`\"`), []byte(`"`)))
	if len(text) > longest {
		quoted += "..."
	}
	return quoted
}
