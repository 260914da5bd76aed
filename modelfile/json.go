package modelfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// openJSON reads the file once for its shape and again for its values, so that the vector is allocated once.
func openJSON(file *io.SectionReader) (Layout, fillFunc, error) {
	shape, err := scanJSON(file, func(int, jsontext.Value) error { return nil })
	if err != nil {
		return Layout{}, nil, err
	}
	return single(shape, "float64"), func(vector []float64) error {
		_, err := scanJSON(file, func(i int, number jsontext.Value) (err error) {
			if i >= len(vector) {
				return errors.New("the file changed while it was read")
			}
			if vector[i], err = strconv.ParseFloat(string(number), 64); err != nil {
				return fmt.Errorf("value %d is %.40s, which is too large for float32; %s", i, number, needsFiniteValues)
			}
			return nil
		})
		return err
	}, nil
}

// jsonArray walks a number array whose rows, if it is nested, are all alike.
type jsonArray struct {
	*jsontext.Decoder
	visit func(index int, number jsontext.Value) error
	count int
	shape []int // -1 until the first array at that depth has ended
	deep  bool  // a number was seen, so the shape gets no more axes
}

// scanJSON passes each number to visit, and returns the shape of the array.
func scanJSON(file *io.SectionReader, visit func(int, jsontext.Value) error) ([]int, error) {
	text := transform.NewReader(io.NewSectionReader(file, 0, file.Size()), unicode.BOMOverride(encoding.Nop.NewDecoder()))
	a := jsonArray{Decoder: jsontext.NewDecoder(text), visit: visit}
	if a.PeekKind() != '[' {
		return nil, errors.New("it is not a JSON array; write the model as [0.1, -0.2, ...], or use .safetensors for named tensors")
	}
	if err := a.readArray(0); err != nil {
		return nil, a.explain(err)
	}
	if _, err := a.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is more after the array; a model file holds one array")
	}
	return a.shape, nil
}

func (a *jsonArray) readArray(depth int) error {
	if _, err := a.ReadToken(); err != nil {
		return err
	}
	if depth == len(a.shape) {
		if a.deep {
			return a.ragged()
		}
		a.shape = append(a.shape, -1)
	}
	length := 0
	for ; a.PeekKind() != ']'; length++ {
		if err := a.readElement(depth + 1); err != nil {
			return err
		}
	}
	if _, err := a.ReadToken(); err != nil {
		return err
	}
	if a.shape[depth] >= 0 && a.shape[depth] != length {
		return a.ragged()
	}
	a.shape[depth] = length
	return nil
}

func (a *jsonArray) readElement(depth int) error {
	if a.PeekKind() == '[' {
		return a.readArray(depth)
	}
	value, err := a.ReadValue()
	switch {
	case err != nil:
		return err
	case value.Kind() != '0':
		return fmt.Errorf("value %d is %#.40q, which is not a number; the array may hold only numbers", a.count, value)
	case depth != len(a.shape):
		return a.ragged()
	case a.count == maxValues:
		return errTooLarge
	}
	a.deep = true
	a.count++
	return a.visit(a.count-1, value)
}

func (a *jsonArray) ragged() error {
	return fmt.Errorf("the nested arrays differ in length or depth, first at %s; flatten them, "+
		"or use .safetensors for tensors of several shapes", a.StackPointer())
}

// pythonNonFinite matches what Python's json module writes, although it is not JSON.
var pythonNonFinite = regexp.MustCompile(`^[\s,]*(NaN|-?Infinity)`)

func (a *jsonArray) explain(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the file is truncated: it ends after %d values, inside the array; save or copy it again", a.count)
	}
	if word := pythonNonFinite.FindSubmatch(a.UnreadBuffer()); word != nil {
		return fmt.Errorf("value %d is %s; %s", a.count, word[1], needsFiniteValues)
	}
	return fmt.Errorf("it is not valid JSON after %d values, at byte %d: %w", a.count, syntax.ByteOffset, syntax.Err)
}

// writeJSON writes the vector as clients see it: flat, whatever its tensors.
func writeJSON(w io.Writer, vector []float64, _ Layout) error {
	if err := checkFit(Flat(len(vector)).Tensors[0], vector, "float64"); err != nil {
		return err
	}
	encoder := jsontext.NewEncoder(w)
	if err := encoder.WriteToken(jsontext.BeginArray); err != nil {
		return err
	}
	for _, v := range vector {
		if err := encoder.WriteToken(jsontext.Float(v)); err != nil {
			return err
		}
	}
	return encoder.WriteToken(jsontext.EndArray)
}
