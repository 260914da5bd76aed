package modelfile

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// ramp is what testdata/make_files.py puts into every sound file.
func ramp() []float64 {
	values := make([]float64, 24)
	for i := range values {
		values[i] = float64(i)/4 - 3
	}
	return values
}

var mixedLayout = Layout{
	Tensors: []Tensor{
		{"conv.weight", []int{3, 2, 2}, "float16", 0},
		{"empty", []int{0, 3}, "float32", 12},
		{"head.bias", []int{5}, "bfloat16", 12},
		{"head.scale", []int{}, "float32", 17},
		{"norm.weight", []int{6}, "float64", 18},
	},
	Kept: []KeptTensor{
		{"mask", []int{3}, "bool", []byte{1, 0, 1}},
		{"norm.num_batches_tracked", []int{}, "int64", binary.LittleEndian.AppendUint64(nil, 1<<62+1)},
	},
	Metadata: map[string]string{"format": "pt"},
}

var soundFiles = map[string]Layout{
	"float16.npy":       single([]int{2, 3, 4}, "float16"),
	"float32.npy":       single([]int{2, 3, 4}, "float32"),
	"float64.npy":       single([]int{2, 3, 4}, "float64"),
	"big_endian.npy":    single([]int{2, 3, 4}, "float32"),
	"fortran.npy":       single([]int{2, 3, 4}, "float16"),
	"version3.npy":      single([]int{2, 3, 4}, "float64"),
	"scalar.npy":        single([]int{}, "float32"),
	"nested.json":       single([]int{2, 3, 4}, "float64"),
	"mixed.safetensors": mixedLayout,
}

func fixture(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func save(t testing.TB, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantModel(t *testing.T, path string, want []float64, wantLayout Layout) {
	t.Helper()
	vector, layout, err := Read(path)
	if err != nil || !slices.Equal(vector, want) || !reflect.DeepEqual(layout, wantLayout) {
		t.Errorf("%s: got %v, %+v, %v\nwant %v, %+v", path, vector, layout, err, want, wantLayout)
	}
	if layout, err := Inspect(path); err != nil || !reflect.DeepEqual(layout, wantLayout) {
		t.Errorf("%s: inspected %+v, %v", path, layout, err)
	}
}

func wantError(t *testing.T, err error, path, cause string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), path+": ") || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v\nwant an error about %s with %q", err, path, cause)
	}
}

func TestFilesThatPythonWrote(t *testing.T) {
	for name, layout := range soundFiles {
		wantModel(t, filepath.Join("testdata", name), ramp()[:layout.Size()], layout)
	}
}

func TestJSONAsPeopleSaveIt(t *testing.T) {
	text := "[\r\n  1,\r\n  -2.5E-1\r\n]\r\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{text, "\ufeff" + text, utf16} {
		wantModel(t, save(t, filepath.Join(t.TempDir(), "START.JSON"), []byte(saved)), []float64{1, -0.25}, Flat(2))
	}
}

// A header of 640 bytes starts a safetensors file with the two bytes that start a pickle.
func TestSafetensorsIsNotMistakenForAPickle(t *testing.T) {
	header := `{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}`
	data := safetensorsFile(header+strings.Repeat(" ", 640-len(header)), 4)
	path := save(t, filepath.Join(t.TempDir(), "m.safetensors"), data[:len(data)-1])
	_, _, err := Read(path)
	wantError(t, err, path, "truncated")
}

func safetensorsFile(header string, dataBytes int) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), make([]byte, dataBytes))
}

func TestBadFilesNameTheCause(t *testing.T) {
	npyWith := func(from, to string) []byte {
		return bytes.Replace(fixture(t, "float32.npy"), []byte(from), []byte(to), 1)
	}
	tensor := func(shape, offsets string) string {
		return `{"dtype":"F32","shape":` + shape + `,"data_offsets":` + offsets + `}`
	}
	one := tensor("[1]", "[0,4]")
	for _, c := range []struct {
		name  string
		data  []byte
		cause string
	}{
		{"m.pt", fixture(t, "pickle.pt"), "pickle, which is never loaded because it can run code; in PyTorch, save it with safetensors"},
		{"m.safetensors", fixture(t, "pickle.pt"), "Python pickle"},
		{"m.pth", fixture(t, "archive.npz"), "torch.save"},
		{"m.npy", fixture(t, "archive.npz"), "numpy.savez"},
		{"m.safetensors", []byte("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"},
		{"m.csv", []byte("1,2"), ".safetensors, .npy or .json"},
		{"m.npy", nil, "empty"},

		{"m.npy", fixture(t, "nan.npy"), `value 2 of tensor "params" is NaN`},
		{"m.npy", fixture(t, "huge.npy"), "1e+39, which is too large for float32"},
		{"m.npy", fixture(t, "integers.npy"), `"<i8" is not float16, float32 or float64; save it with`},
		{"m.npy", fixture(t, "longdouble.npy"), "astype(numpy.float64)"},
		{"m.npy", fixture(t, "nested.json"), "does not start as a .npy file"},
		{"m.npy", npyWith("(2, 3, 4)", "(2, 3, 3)"), "describes 200 bytes, but the file has 224"},
		{"m.npy", npyWith("(2, 3, 4)", "(2, 3, 5)"), "truncated"},
		{"m.npy", npyWith("(2, 3, 4)", "(2,-3,-4)"), "damaged"},
		{"m.npy", npyWith("(2, 3, 4), }              ", "(4294967296, 4294967296),}"), "limit"},
		{"m.npy", npyWith("NUMPY\x01", "NUMPY\x02"), "claims to be"},
		{"m.npy", npyWith("NUMPY\x01", "NUMPY\x04"), "version 4"},

		{"m.safetensors", fixture(t, "infinity.safetensors"), `value 1 of tensor "w" is -Inf`},
		{"m.safetensors", fixture(t, "integers.safetensors"), "no floating-point values"},
		{"m.safetensors", fixture(t, "float8.safetensors"), "F8_E4M3"},
		{"m.safetensors", fixture(t, "float32.npy"), "does not start as a safetensors file"},
		{"m.safetensors", safetensorsFile(`{"w":`+tensor("[2]", "[0,4]")+`}`, 4), `"w" (float32, shape [2]) should lie at bytes [0 8]`},
		{"m.safetensors", safetensorsFile(`{"a":`+one+`,"b":`+one+`}`, 4), `"b" (float32, shape [1]) should lie at bytes [4 8]`},
		{"m.safetensors", safetensorsFile(`{"w":`+one+`,"w":`+one+`}`, 4), "duplicate"},
		{"m.safetensors", safetensorsFile(`{"w":`+one+`}`, 5), "damaged"},
		{"m.safetensors", safetensorsFile(`{"w":`+tensor("[4294967296,4294967296]", "[0,0]")+`}`, 0), "limit"},
		{"m.safetensors", safetensorsFile(`{"w":`+tensor("[268435456]", "[0,1073741824]")+`}`, 4), "truncated"},

		{"m.safetensors", safetensorsFile(`{"a":`+tensor("[268435456]", "[0,1073741824]")+`,"b":`+tensor("[1]", "[1073741824,1073741828]")+`}`, 4), "limit"},
		{"m.safetensors", safetensorsFile(`{"w":{"dtype":"I64","shape":[268435456],"data_offsets":[0,2147483648]}}`, 4), "integer and boolean tensors take more than 256 MiB"},
		{"m.safetensors", binary.LittleEndian.AppendUint64(nil, 99_000_000), "header takes 99000000 bytes"},
		{"m.safetensors", safetensorsFile(`{"w":`+tensor("[1"+strings.Repeat(",1", 32)+"]", "[0,4]")+`}`, 4), "33 axes"},
		{"m.safetensors", safetensorsFile(`null`, 0), ""},
		{"m.safetensors", safetensorsFile(`{"w":null,"__metadata__":[]}`, 0), "header"},

		{"m.json", []byte(strings.Repeat("[", 33) + "1" + strings.Repeat("]", 33)), "33 axes"},
		{"m.json", []byte(`[1, NaN]`), "value 1 is NaN"},
		{"m.json", []byte(`[[-Infinity]]`), "value 0 is -Infinity"},
		{"m.json", []byte(`[1, 1e39]`), "too large for float32"},
		{"m.json", []byte(`[1, 1e999]`), "value 1 is 1e999, which is too large"},
		{"m.json", []byte(`[1, null]`), "value 1 is `null`, which is not a number"},
		{"m.json", []byte(`["1"]`), "not a number"},
		{"m.json", []byte(`[1, 2,]`), "not valid JSON after 2 values"},
		{"m.json", []byte(`[1} `), "not valid JSON"},
		{"m.json", []byte(`{"w": [1]}`), "not a JSON array"},
		{"m.json", []byte(`[1] [2]`), "more after the array"},
		{"m.json", []byte(`[]`), "no floating-point values"},
		{"m.json", []byte(`[[1, 2], [3]]`), "differ in length or depth, first at /1"},
		{"m.json", []byte(`[[1], 2]`), "differ in length or depth"},
		{"m.json", []byte(`[1, [2]]`), "differ in length or depth"},
		{"m.json", []byte(`[[], [1]]`), "differ in length or depth"},
		{"m.json", bytes.Repeat([]byte("["), 1<<20), "depth"},
	} {
		path := save(t, filepath.Join(t.TempDir(), c.name), c.data)
		_, _, err := Read(path)
		wantError(t, err, path, c.cause)
	}

	folder := t.TempDir()
	_, _, err := Read(folder)
	wantError(t, err, folder, "not a regular file")
	_, _, err = Read(folder + "/absent.npy")
	wantError(t, err, folder+"/absent.npy", "no such file")
}

func TestEveryTruncationIsNamed(t *testing.T) {
	for _, name := range []string{"mixed.safetensors", "float16.npy", "version3.npy", "nested.json"} {
		whole := bytes.TrimSuffix(fixture(t, name), []byte("\n"))
		path := filepath.Join(t.TempDir(), name)
		for n := 1; n < len(whole); n++ {
			_, err := Inspect(save(t, path, whole[:n]))
			wantError(t, err, path, "truncated")
		}
	}
}

// Whatever a damaged file is read as must be a model that can be exported.
func TestAFlippedBitGivesAnErrorOrAModel(t *testing.T) {
	for _, name := range []string{"mixed.safetensors", "fortran.npy", "nested.json"} {
		data, path := fixture(t, name), filepath.Join(t.TempDir(), name)
		for i := range data {
			data[i] ^= 1 << (i % 8)
			if vector, layout, err := Read(save(t, path, data)); err == nil {
				if err := writeSafetensors(new(bytes.Buffer), vector, layout); err != nil {
					t.Errorf("%s, byte %d: %v", name, i, err)
				}
			}
			data[i] ^= 1 << (i % 8)
		}
	}
}

func TestStatisticsAreKnownByName(t *testing.T) {
	for name, want := range map[string][2]bool{
		"layer1.0.bn.running_mean": {true, false},
		"running_var":              {true, true},
		"norm/moving_variance":     {true, true},
		"running_mean.weight":      {},
		"gate.is_running_var":      {},
	} {
		if is, nonNegative := (Tensor{Name: name}).Statistic(); [2]bool{is, nonNegative} != want {
			t.Errorf("%s: got %v, %v", name, is, nonNegative)
		}
	}
}
