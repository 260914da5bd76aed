package modelfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The format is described in numpy.lib.format. The npyio library does not serve here: it panics on a
// truncated header, and writes no chosen shape.

const (
	npyMagic     = "\x93NUMPY"
	npyAlignment = 64
	npyMaxHeader = math.MaxUint16 // only arrays of records need more
)

// The header is a Python dictionary with these three keys.
var (
	npyType  = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([^'"]*)['"]|\[)`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d\s,]*)\)`)
)

var npyFloat = regexp.MustCompile(`^[<>]f([248])$`)

func openNpy(file *io.SectionReader) (Layout, fillFunc, error) {
	header, dataStart, err := readNpyHeader(file)
	if err != nil {
		return Layout{}, nil, err
	}
	descr, fortran, dimensions := npyType.FindStringSubmatch(header), npyOrder.FindStringSubmatch(header), npyShape.FindStringSubmatch(header)
	if descr == nil || fortran == nil || dimensions == nil {
		return Layout{}, nil, damaged("it does not give descr, fortran_order and shape")
	}
	width := npyFloat.FindStringSubmatch(descr[1])
	if width == nil { // longdouble too: its bits depend on the machine that wrote it, which the file does not say
		return Layout{}, nil, fmt.Errorf("its type %q is not float16, float32 or float64; "+
			"save it with numpy.save(path, array.astype(numpy.float64))", descr[1])
	}
	valueType := map[string]string{"2": "float16", "4": "float32", "8": "float64"}[width[1]]
	var order binary.ByteOrder = binary.LittleEndian
	if descr[1][0] == '>' {
		order = binary.BigEndian
	}

	shape := []int{}
	for field := range strings.FieldsSeq(strings.ReplaceAll(dimensions[1], ",", " ")) {
		n, err := strconv.Atoi(field)
		if err != nil {
			return Layout{}, nil, errTooLarge
		}
		shape = append(shape, n)
	}
	count, err := countValues(shape)
	if err != nil {
		return Layout{}, nil, err
	}
	stored := floatTypes[valueType]
	if err := checkLength(file.Size(), dataStart+int64(count)*int64(stored.bytes)); err != nil {
		return Layout{}, nil, err
	}
	return single(shape, valueType), func(vector []float64) error {
		put := inOrder(vector)
		if fortran[1] == "True" {
			put = inColumnOrder(vector, shape)
		}
		return stored.read(io.NewSectionReader(file, dataStart, file.Size()), order, count, put)
	}, nil
}

func readNpyHeader(file *io.SectionReader) (header string, dataStart int64, err error) {
	var start struct {
		Magic        [len(npyMagic)]byte
		Major, Minor uint8
		Length       uint32 // version 1 has only the low half
	}
	dataStart = int64(binary.Size(start))
	if file.Size() < dataStart {
		return "", 0, checkLength(file.Size(), dataStart)
	}
	if err := binary.Read(file, binary.LittleEndian, &start); err != nil {
		return "", 0, err
	}
	switch {
	case string(start.Magic[:]) != npyMagic:
		return "", 0, errors.New("it does not start as a .npy file does; save it with numpy.save")
	case start.Major == 1:
		dataStart, start.Length = dataStart-2, start.Length&math.MaxUint16
	case start.Major != 2 && start.Major != 3:
		return "", 0, damaged("it names the format version %d, and NumPy writes 1 to 3", start.Major)
	case start.Length > npyMaxHeader:
		return "", 0, damaged("it claims to be %d bytes long", start.Length)
	}
	end := dataStart + int64(start.Length)
	if file.Size() < end {
		return "", 0, checkLength(file.Size(), end)
	}
	text, err := io.ReadAll(io.NewSectionReader(file, dataStart, int64(start.Length)))
	return string(text), end, err
}

// inColumnOrder returns a function that fills the row-major dst from values whose first index runs fastest.
func inColumnOrder(dst []float64, shape []int) func(float64) {
	shape = slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 1 }) // they would cost a carry for every value
	index, strides := make([]int, len(shape)), make([]int, len(shape))
	stride := 1
	for axis, n := range slices.Backward(shape) {
		strides[axis] = stride
		stride *= n
	}
	next := 0
	return func(v float64) {
		dst[next] = v
		for axis, n := range shape {
			next += strides[axis]
			if index[axis]++; index[axis] < n {
				return
			}
			index[axis] = 0
			next -= n * strides[axis]
		}
	}
}

// writeNpy keeps the shape and type of a single tensor. Several become one flat array of float64.
func writeNpy(w io.Writer, vector []float64, layout Layout) error {
	if len(layout.Tensors) > 1 {
		layout = Flat(len(vector))
	}
	t := layout.Tensors[0]
	if t.Type == "bfloat16" { // NumPy has no such type
		t.Type = "float32"
	}
	if err := checkExport(t, vector); err != nil {
		return err
	}
	stored := floatTypes[t.Type]

	dictionary := fmt.Appendf(nil, "{'descr': '<f%d', 'fortran_order': False, 'shape': (", stored.bytes)
	for _, n := range t.Shape {
		dictionary = fmt.Appendf(dictionary, "%d,", n)
	}
	dictionary = append(dictionary, "), }"...)
	buffer := []byte(npyMagic + "\x02\x00")
	before := len(buffer) + 4
	length := (before+len(dictionary)+npyAlignment)/npyAlignment*npyAlignment - before
	buffer = binary.LittleEndian.AppendUint32(buffer, uint32(length))
	buffer = fmt.Appendf(buffer, "%-*s\n", length-1, dictionary)

	for chunk := range slices.Chunk(vector, chunkValues) {
		buffer = stored.appendAll(buffer, chunk)
		if _, err := w.Write(buffer); err != nil {
			return err
		}
		buffer = buffer[:0]
	}
	return nil
}
