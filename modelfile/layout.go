package modelfile

import (
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/robustgd/robustgd/internal/limits"
)

const maxValues = limits.MaxValues

// maxAxes is the most that every release of NumPy can give an array.
const maxAxes = 32

// soleTensor names the one tensor of a model whose source has no names.
const soleTensor = "params"

var errTooLarge = fmt.Errorf("it holds more than %d values, which is the limit for a model", maxValues)

// Layout says how the trained vector divides into tensors, and carries the rest of the file it came from.
type Layout struct {
	Tensors  []Tensor          `cbor:"tensors" json:"tensors"` // the float tensors, in vector order, which is by name
	Kept     []KeptTensor      `cbor:"kept,omitempty" json:"kept,omitempty"`
	Metadata map[string]string `cbor:"metadata,omitempty" json:"metadata,omitempty"`
	// KeptUpstream stands for Kept on a gateway, which knows only the [Layout.Checksums].
	KeptUpstream map[string]uint32 `cbor:"kept_upstream,omitempty" json:"kept_upstream,omitempty"`
}

// Tensor is a stretch of the trained vector, in row-major order.
type Tensor struct {
	Name   string `cbor:"name" json:"name"`
	Shape  []int  `cbor:"shape" json:"shape"`
	Type   string `cbor:"type" json:"type"`     // float16, bfloat16, float32 or float64
	Offset int    `cbor:"offset" json:"offset"` // of its first value in the vector
}

// KeptTensor is an integer or boolean tensor. It is not trained, and is exported as it was read.
type KeptTensor struct {
	Name  string `cbor:"name" json:"name"`
	Shape []int  `cbor:"shape" json:"shape"`
	Type  string `cbor:"type" json:"type"` // bool, or int8 to uint64
	Data  []byte `cbor:"data" json:"data"` // little-endian
}

// Checksums returns the CRC-32 of each integer or boolean tensor, by which a client knows that its own are the same.
func (l Layout) Checksums() map[string]uint32 {
	if len(l.Kept) == 0 {
		return l.KeptUpstream
	}
	sums := make(map[string]uint32, len(l.Kept))
	for _, kept := range l.Kept {
		sums[kept.Name] = crc32.ChecksumIEEE(kept.Data)
	}
	return sums
}

// Flat is the layout of a model that has only a size.
func Flat(size int) Layout { return single([]int{size}, "float64") }

func single(shape []int, valueType string) Layout {
	return Layout{Tensors: []Tensor{{Name: soleTensor, Shape: shape, Type: valueType}}}
}

// Size is the length of the trained vector.
func (l Layout) Size() int {
	size := 0
	for _, t := range l.Tensors {
		size += t.Size()
	}
	return size
}

// Size is the number of values in the tensor.
func (t Tensor) Size() int {
	size := 1
	for _, n := range t.Shape {
		size *= n
	}
	return size
}

// in returns the tensor's part of the vector.
func (t Tensor) in(vector []float64) []float64 { return vector[t.Offset:][:t.Size()] }

// Check makes sure that the tensors tile a vector of a size that a model may have, and that the list of buffers can be read.
func (l Layout) Check() error {
	size := 0
	for _, t := range l.Tensors {
		n, err := countValues(t.Shape)
		if err != nil {
			return err
		}
		if _, ok := floatTypes[t.Type]; !ok || t.Offset != size {
			return fmt.Errorf("tensor %q has the type %q and offset %d, where a float type and offset %d belong",
				t.Name, t.Type, t.Offset, size)
		}
		if size += n; size > maxValues {
			return errTooLarge
		}
	}
	if size == 0 {
		return errors.New("it holds no floating-point values, so there is nothing to train")
	}
	_, err := l.buffers()
	return err
}

// countValues multiplies out a shape that may be a lie, and so may overflow.
func countValues(shape []int) (int, error) {
	if len(shape) > maxAxes {
		return 0, fmt.Errorf("it has %d axes, and the limit is %d", len(shape), maxAxes)
	}
	count := int64(1)
	for _, n := range shape {
		if n < 0 || n > maxValues {
			return 0, errTooLarge
		}
		count = min(count*int64(n), maxValues+1)
	}
	if count > maxValues {
		return 0, errTooLarge
	}
	return int(count), nil
}
