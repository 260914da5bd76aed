package fleet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/robustgd/robustgd/internal/sim/classify"
)

const maxIDXValues = 1 << 28

// ReadIDX decodes images and their labels from the uncompressed IDX format of MNIST. Pixels run from 0 to 1.
func ReadIDX(images, labels io.Reader) (classify.Dataset, error) {
	count, pixels, err := readIDX(images)
	if err != nil {
		return classify.Dataset{}, fmt.Errorf("images: %w", err)
	}
	_, classes, err := readIDX(labels)
	if err != nil {
		return classify.Dataset{}, fmt.Errorf("labels: %w", err)
	}
	if len(classes) != count {
		return classify.Dataset{}, fmt.Errorf("there are %d images but %d labels", count, len(classes))
	}
	data := classify.Dataset{Features: len(pixels) / count, Classes: int(slices.Max(classes)) + 1, Values: make([]float32, len(pixels)), Labels: make([]int, count)}
	for i, pixel := range pixels {
		data.Values[i] = float32(pixel) / 255
	}
	for i, class := range classes {
		data.Labels[i] = int(class)
	}
	return data, nil
}

// readIDX returns an array of bytes, and the length of its first dimension.
func readIDX(r io.Reader) (count int, values []byte, err error) {
	var magic [4]byte
	if _, err := io.ReadFull(r, magic[:]); err != nil || [3]byte(magic[:]) != [3]byte{0, 0, 8} || magic[3] == 0 {
		return 0, nil, errors.Join(errors.New("not an IDX array of bytes"), err)
	}
	shape := make([]uint32, magic[3])
	if err := binary.Read(r, binary.BigEndian, shape); err != nil {
		return 0, nil, fmt.Errorf("its header is cut short: %w", err)
	}
	size := uint64(1)
	for _, length := range shape {
		size *= uint64(length)
		if size == 0 || size > maxIDXValues {
			return 0, nil, fmt.Errorf("its shape %v must hold from 1 to %d values", shape, maxIDXValues)
		}
	}
	if values, err = io.ReadAll(io.LimitReader(r, int64(size)+1)); err != nil {
		return 0, nil, err
	}
	if uint64(len(values)) != size {
		return 0, nil, fmt.Errorf("it does not hold the %d values of its shape %v", size, shape)
	}
	return int(shape[0]), values, nil
}
