package modelfile

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/nlpodyssey/safetensors"
)

// typeNames spells the types as NumPy and PyTorch do.
var typeNames = map[safetensors.DType]string{
	safetensors.F16: "float16", safetensors.BF16: "bfloat16", safetensors.F32: "float32", safetensors.F64: "float64",
	safetensors.I8: "int8", safetensors.I16: "int16", safetensors.I32: "int32", safetensors.I64: "int64",
	safetensors.U8: "uint8", safetensors.U16: "uint16", safetensors.U32: "uint32", safetensors.U64: "uint64",
	safetensors.BOOL: "bool",
}

const (
	lengthBytes       = 8           // a safetensors file starts with the length of its JSON header
	formatHeaderBytes = 100_000_000 // the format's own limit
	maxHeaderBytes    = 16 << 20    // parsing takes many times that
	maxKeptBytes      = 256 << 20   // they are held in memory, and saved with the model's state
)

func openSafetensors(file *io.SectionReader) (Layout, fillFunc, error) {
	header, dataStart, err := readSafetensorsHeader(file)
	if err != nil {
		return Layout{}, nil, err
	}
	infos := header.Tensors()
	dataBytes, err := checkOffsets(infos)
	if err != nil {
		return Layout{}, nil, err
	}
	if err := checkLength(file.Size(), dataStart+dataBytes); err != nil {
		return Layout{}, nil, err
	}
	dataOf := func(name string) io.Reader {
		span := infos[name].DataOffsets
		return io.NewSectionReader(file, dataStart+int64(span[0]), int64(span[1]-span[0]))
	}

	layout := Layout{Metadata: header.Metadata()}
	offset := 0
	for _, name := range slices.Sorted(maps.Keys(infos)) {
		t := Tensor{Name: name, Shape: shapeOf(infos[name]), Type: typeNames[infos[name].DType], Offset: offset}
		if _, trained := floatTypes[t.Type]; trained {
			layout.Tensors = append(layout.Tensors, t)
			offset += t.Size()
			continue
		}
		data, err := io.ReadAll(dataOf(name))
		if err != nil {
			return Layout{}, nil, err
		}
		layout.Kept = append(layout.Kept, KeptTensor{Name: name, Shape: t.Shape, Type: t.Type, Data: data})
	}
	return layout, func(vector []float64) error {
		for _, t := range layout.Tensors {
			if err := floatTypes[t.Type].read(dataOf(t.Name), binary.LittleEndian, t.Size(), inOrder(t.in(vector))); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

// readSafetensorsHeader reads no more than the header, where the library's own reader wants the whole file in memory.
func readSafetensorsHeader(file *io.SectionReader) (header safetensors.Metadata, dataStart int64, err error) {
	var length uint64
	if err := binary.Read(file, binary.LittleEndian, &length); err != nil {
		return header, 0, cmp.Or(checkLength(file.Size(), lengthBytes), err)
	}
	switch {
	case length > formatHeaderBytes:
		return header, 0, errors.New("it does not start as a safetensors file does; " + convertFromTorch)
	case length > maxHeaderBytes:
		return header, 0, fmt.Errorf("its header takes %d bytes, and the limit is %d; save it with less metadata or fewer tensors", length, maxHeaderBytes)
	}
	dataStart = lengthBytes + int64(length)
	if file.Size() < dataStart {
		return header, 0, checkLength(file.Size(), dataStart)
	}
	if err := json.UnmarshalRead(io.LimitReader(file, int64(length)), &header); err != nil {
		if semantic, ok := errors.AsType[*json.SemanticError](err); ok && semantic.Err != nil {
			err = semantic.Err
		}
		return header, 0, fmt.Errorf("the header cannot be read (%w); save the file again, "+
			"with tensors of float16, bfloat16, float32, float64, integer or boolean type", err)
	}
	return header, dataStart, nil
}

// checkOffsets makes sure that the tensors lie end to end, are as long as their shapes say, and are within the limits.
// It returns their bytes.
func checkOffsets(infos map[string]*safetensors.TensorInfo) (int64, error) {
	names := slices.Sorted(maps.Keys(infos))
	slices.SortStableFunc(names, func(a, b string) int {
		return slices.Compare(infos[a].DataOffsets[:], infos[b].DataOffsets[:])
	})
	var end, trained, keptBytes uint64
	for _, name := range names {
		info := infos[name]
		count, err := countValues(shapeOf(info))
		if err != nil {
			return 0, fmt.Errorf("tensor %q: %w", name, err)
		}
		want := [2]uint64{end, end + uint64(count)*info.DType.Size()}
		if info.DataOffsets != want {
			return 0, damaged("tensor %q (%s, shape %v) should lie at bytes %v, not %v",
				name, typeNames[info.DType], info.Shape, want, info.DataOffsets)
		}
		end = want[1]
		if _, isFloat := floatTypes[typeNames[info.DType]]; isFloat {
			trained += uint64(count)
		} else {
			keptBytes += want[1] - want[0]
		}
	}
	switch {
	case trained > maxValues:
		return 0, errTooLarge
	case keptBytes > maxKeptBytes:
		return 0, fmt.Errorf("its integer and boolean tensors take more than %d MiB, which is the limit; "+
			"they are not trained, so save it without them", maxKeptBytes>>20)
	}
	return int64(end), nil
}

func shapeOf(info *safetensors.TensorInfo) []int {
	shape := make([]int, len(info.Shape))
	for i, n := range info.Shape {
		shape[i] = int(min(n, maxValues+1))
	}
	return shape
}

func writeSafetensors(w io.Writer, vector []float64, layout Layout) error {
	dtypes := make(map[string]safetensors.DType, len(typeNames))
	for dtype, name := range typeNames {
		dtypes[name] = dtype
	}
	views := make(map[string]tensorView)
	for _, t := range layout.Tensors {
		if err := checkExport(t, vector); err != nil {
			return err
		}
		views[t.Name] = tensorView{t, dtypes[t.Type], func() []byte { return floatTypes[t.Type].appendAll(nil, t.in(vector)) }}
	}
	for _, kept := range layout.Kept {
		dtype, known := dtypes[kept.Type]
		view := tensorView{Tensor{Shape: kept.Shape}, dtype, func() []byte { return kept.Data }}
		if !known || view.DataLen() != uint64(len(kept.Data)) {
			return fmt.Errorf("tensor %q has %d bytes, which is not %v of %q", kept.Name, len(kept.Data), kept.Shape, kept.Type)
		}
		views[kept.Name] = view
	}
	return safetensors.SerializeToWriter(views, layout.Metadata, w)
}

// tensorView is a [safetensors.View] that encodes its tensor only when the writer comes to it.
type tensorView struct {
	tensor Tensor
	dtype  safetensors.DType
	encode func() []byte
}

func (v tensorView) DType() safetensors.DType { return v.dtype }
func (v tensorView) Data() []byte             { return v.encode() }
func (v tensorView) DataLen() uint64          { return uint64(v.tensor.Size()) * v.dtype.Size() }

func (v tensorView) Shape() []uint64 {
	shape := make([]uint64, len(v.tensor.Shape))
	for i, n := range v.tensor.Shape {
		shape[i] = uint64(n)
	}
	return shape
}
