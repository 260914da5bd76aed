package modelfile

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"
)

func export(t testing.TB, name string, vector []float64, layout Layout) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := Write(path, vector, layout); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestExportKeepsWhatEachFormatCanHold(t *testing.T) {
	for _, layout := range soundFiles {
		vector := ramp()[:layout.Size()]
		stored, err := cbor.Marshal(layout)
		if err != nil {
			t.Fatal(err)
		}
		var restored Layout
		if err := cbor.Unmarshal(stored, &restored); err != nil {
			t.Fatal(err)
		}
		wantModel(t, export(t, "m.safetensors", vector, restored), vector, layout)
		wantModel(t, export(t, "m.json", vector, restored), vector, Flat(len(vector)))
		if len(layout.Tensors) > 1 {
			layout = Flat(len(vector))
		}
		wantModel(t, export(t, "m.npy", vector, restored), vector, layout)
	}
	wantModel(t, export(t, "m.npy", ramp(), single([]int{4, 6}, "bfloat16")), ramp(), single([]int{4, 6}, "float32"))
}

func TestExportHasTheDataBytesThatPythonWrites(t *testing.T) {
	for name, dataStart := range map[string]func([]byte) int{
		"float16.npy":       func(b []byte) int { return bytes.IndexByte(b, '\n') + 1 },
		"mixed.safetensors": func(b []byte) int { return lengthBytes + int(binary.LittleEndian.Uint64(b)) },
	} {
		ours, err := os.ReadFile(export(t, name, ramp(), soundFiles[name]))
		if err != nil {
			t.Fatal(err)
		}
		theirs := fixture(t, name)
		if start := dataStart(ours); start%8 != 0 || !bytes.Equal(ours[start:], theirs[dataStart(theirs):]) {
			t.Errorf("%s: got %q, want the data of %q", name, ours, theirs)
		}
	}
}

func TestAModelFromASizeExportsEveryBit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	vector := []float64{math.SmallestNonzeroFloat64, -math.MaxFloat32}
	for range 2*chunkValues + 1 {
		vector = append(vector, math.Ldexp(random.NormFloat64(), random.IntN(200)-100))
	}
	for extension := range formats {
		got, _, err := Read(export(t, "m"+extension, vector, Flat(len(vector))))
		if err != nil || !slices.Equal(got, vector) {
			t.Errorf("%s: the values differ (%v)", extension, err)
		}
	}
}

// Around the midpoint of every two neighbours, where rounding by way of float32 goes wrong.
func TestHalfTypesRoundToTheNearest(t *testing.T) {
	for _, name := range []string{"float16", "bfloat16"} {
		half := floatTypes[name]
		value := func(bits uint16) float64 {
			return half.decode(binary.BigEndian, binary.BigEndian.AppendUint16(nil, bits))
		}
		for low := uint16(0); !math.IsInf(value(low), 0); low++ {
			middle := min((value(low)+value(low+1))/2, half.overflow)
			for v, want := range map[float64]uint16{
				math.Nextafter(middle, 0):            low,
				middle:                               low + low%2,
				-math.Nextafter(middle, math.Inf(1)): (low + 1) | 0x8000,
			} {
				if got := binary.LittleEndian.Uint16(half.append(nil, v)); got != want {
					t.Fatalf("%s of %x is %#x, want %#x", name, v, got, want)
				}
			}
		}
	}
}

func TestAFailedExportLeavesTheOldFile(t *testing.T) {
	wrongOffset, wrongKept := Flat(2), Flat(2)
	wrongOffset.Tensors[0].Offset = 1
	wrongKept.Kept = []KeptTensor{{"count", nil, "int64", []byte{1}}}
	for _, c := range []struct {
		name   string
		vector []float64
		layout Layout
		cause  string
	}{
		{"m.safetensors", []float64{65519, -65520}, single([]int{2}, "float16"), `value 1 of tensor "params" is -65520, which is too large for float16; export to .json`},
		{"m.npy", []float64{1e5}, single([]int{1}, "float16"), "too large for float16"},
		{"m.safetensors", []float64{math.MaxFloat32}, single([]int{1}, "bfloat16"), "too large for bfloat16"},
		{"m.json", []float64{math.NaN()}, Flat(1), "NaN"},
		{"m.npy", []float64{1}, Flat(2), "has 1 values, but its tensors hold 2"},
		{"m.npy", []float64{1, 2}, wrongOffset, "offset 1"},
		{"m.safetensors", []float64{1, 2}, wrongKept, `"count" has 1 bytes`},
		{"m.pt", []float64{1}, Flat(1), "ends in .safetensors, .npy or .json"},
	} {
		folder := t.TempDir()
		path := save(t, filepath.Join(folder, c.name), []byte("old"))
		wantError(t, Write(path, c.vector, c.layout), path, c.cause)
		data, _ := os.ReadFile(path)
		if entries, _ := os.ReadDir(folder); string(data) != "old" || len(entries) != 1 {
			t.Errorf("%s: left %q among %v", c.cause, data, entries)
		}
	}
}

func TestCheckName(t *testing.T) {
	if err := CheckName("out/Model.NPY"); err != nil {
		t.Error(err)
	}
	wantError(t, CheckName("model"), "model", "ends in")
}

func BenchmarkLargeModel(b *testing.B) {
	vector := make([]float64, 25_000_000)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range vector {
		vector[i] = float64(float32(random.NormFloat64()))
	}
	layout := single([]int{5000, 5000}, "float32")
	for _, extension := range []string{"safetensors", "npy", "json"} {
		path := export(b, "m."+extension, vector, layout)
		b.Run("write/"+extension, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := Write(path, vector, layout); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run("read/"+extension, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, _, err := Read(path); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
