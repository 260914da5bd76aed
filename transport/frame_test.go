package transport

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/refusal"
)

type vector struct {
	Name, Hex     string
	Code          refusal.Code
	Type          int
	Ack, Finished bool
	Round         uint64
	Total, Offset int
	LineageText   string `json:"lineage_text"`
	Lineage       uint32 `json:"lineage"`
	Examples      uint32
	Loss          *float32
	Values        []float32
}

func (v vector) bytes() []byte {
	data, _ := hex.DecodeString(v.Hex)
	return data
}

func vectors(t testing.TB) (all struct{ Valid, Invalid []vector }) {
	data, err := os.ReadFile("testdata/frames.json")
	if err == nil {
		err = json.Unmarshal(data, &all, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil || len(all.Valid) == 0 || len(all.Invalid) == 0 {
		t.Fatalf("reading the vectors: %v", err)
	}
	return all
}

func TestFramesAreByteExact(t *testing.T) {
	for _, v := range vectors(t).Valid {
		want := Frame{Round: v.Round, Total: v.Total, Offset: v.Offset, Ack: v.Ack, Finished: v.Finished, Loss: NoLoss(), Values: v.Values}
		want.Lineage, want.Examples = LineageTag(v.LineageText), v.Examples
		if v.Loss != nil {
			want.Loss = *v.Loss
		}
		// A message with headers starts at an odd address.
		got, why := ParseFrame(append([]byte{0}, v.bytes()...)[1:])
		if why != nil || !bytes.Equal(got.Append(nil), want.Append(nil)) || got.Coarse != (v.Type >= typeFloat16) || got.Lineage != v.Lineage {
			t.Errorf("%s: read %+v, %v", v.Name, got, why)
		}
		if encoded := want.Append(nil); v.Type == typeFloat32 && !bytes.Equal(encoded, v.bytes()) || !bytes.Equal(slices.Concat(want.Parts()...), encoded) {
			t.Errorf("%s: wrote %x", v.Name, encoded)
		}
	}
	for _, v := range vectors(t).Invalid {
		if _, why := ParseFrame(v.bytes()); why == nil || why.Code != v.Code {
			t.Errorf("%s: got %v, want %s", v.Name, why, v.Code)
		}
	}
}

func TestNoFlippedBitIsHeldAgainstTheSender(t *testing.T) {
	whole := vectors(t).Valid[0].bytes()
	for bit := 8 * len(magic); bit < 8*len(whole); bit++ {
		data := slices.Clone(whole)
		data[bit/8] ^= 1 << (bit % 8)
		if _, why := ParseGradient(data); why == nil || why.Code != refusal.Checksum {
			t.Fatalf("bit %d gave %v", bit, why)
		}
	}
}

func TestTheProtocolPageShowsRealFrames(t *testing.T) {
	page, err := os.ReadFile("../docs/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	var shown strings.Builder
	for line := range strings.Lines(string(page)) {
		digits, _, _ := strings.Cut(line, "  ")
		if _, err := hex.DecodeString(strings.ReplaceAll(digits, " ", "")); err == nil {
			shown.WriteString(strings.ReplaceAll(digits, " ", ""))
		}
	}
	for _, v := range vectors(t).Valid[:2] {
		if !strings.Contains(shown.String(), v.Hex) {
			t.Errorf("the page lacks the frame %q", v.Name)
		}
	}
}

var jsonGradients = []struct {
	text   string
	values []float32
	code   refusal.Code
	cause  string
}{
	{text: `[1, -2.5e0]`, values: []float32{1, -2.5}},
	{text: "\ufeff \r\n[1,\r\n2]\r\n", values: []float32{1, 2}},
	{text: `[1e-60, 3e38]`, values: []float32{0, 3e38}},
	{text: `{"grad": [1], "round": 7.0, "loss": null}`, values: []float32{1}},
	{text: `{"num_examples": -899, "n": 1e12, "x": {"grad": [5]}, "grad": [1]}`, values: []float32{1}},
	{text: `{"grad": [1], "lineage": null, "examples": null}`, values: []float32{1}},
	{text: `{"grad": [1], "examples": -1}`, code: refusal.Malformed, cause: `"examples" is -1`},
	{text: `{"grad": [1], "examples": 5e9}`, code: refusal.Malformed, cause: "to 4294967295"},
	{text: `{"grad": [1], "lineage": [7]}`, code: refusal.Malformed, cause: `"lineage" must be`},
	{text: `[1, NaN]`, code: refusal.NonFinite, cause: "NaN"},
	{text: `[nan]`, code: refusal.NonFinite, cause: "nan"},
	{text: `{"grad": [1, -Infinity]}`, code: refusal.NonFinite, cause: "-Infinity"},
	{text: `{"grad": [1], "loss": NaN}`, values: []float32{1}},
	{text: `{"grad": [1], "loss": inf}`, code: refusal.NonFinite, cause: "inf"},
	{text: `{"temp":nan,"rssi":-inf,"v":ovf,"w":-nan(ind),"id":0x1F,"grad":[1,2]}`, values: []float32{1, 2}},
	{text: `{"grad":[+1.50,.5,-.25,2.,007,-00.5,1.E+01,],"round":007,}`, values: []float32{1.5, 0.5, -0.25, 2, 7, -0.5, 10}},
	{text: "[1, 2]\x00 3, 4]", values: []float32{1, 2}},
	{text: "{\"log\":\"a,]\r\nC:\\dir \\\" \xb0C\",\"log\":1,grad:[1]}", values: []float32{1}},
	{text: `{"temp":nan,"grad":[1,-nan]}`, code: refusal.NonFinite, cause: "value 1 is -nan"},
	{text: `[1,,2]`, code: refusal.Malformed, cause: "invalid JSON"},
	{text: `[1 2]`, code: refusal.Malformed, cause: "invalid JSON"},
	{text: `[1, 0x10]`, code: refusal.Malformed, cause: "no number"},
	{text: `[1, -.]`, code: refusal.Malformed, cause: "no number"},
	{text: `[1, 1.2.3]`, code: refusal.Malformed, cause: "no number"},
	{text: "[1, 2\x005]", code: refusal.Malformed, cause: "invalid JSON"},
	{text: `[1, 1e39]`, code: refusal.NonFinite, cause: "value 1 is 1e39"},
	{text: `[1, null]`, code: refusal.Malformed, cause: "value 1 is null"},
	{text: `[1, "1"]`, code: refusal.Malformed, cause: `value 1 is "1"`},
	{text: `[[1, 2]]`, code: refusal.Malformed, cause: "value 0 is [1, 2]"},
	{text: `{"gradient": [1]}`, code: refusal.Malformed, cause: `no "grad"`},
	{text: `{"grad": null}`, code: refusal.Malformed, cause: "not an array"},
	{text: `{"grad": [1], "grad": [2]}`, code: refusal.Malformed, cause: "duplicate"},
	{text: `{"grad": [1], "round": -1}`, code: refusal.Malformed, cause: `"round" is -1`},
	{text: `{"grad": [1], "round": "7"}`, code: refusal.Malformed, cause: `"round" is "7"`},
	{text: `{"grad": [1], "round": null}`, code: refusal.Malformed, cause: `"round" is null`},
	{text: `[1, 2`, code: refusal.Malformed, cause: "byte 5"},
	{text: `[1] [2]`, code: refusal.Malformed, cause: "more text"},
	{text: ``, code: refusal.Malformed, cause: "neither a frame"},
	{text: `{"x":` + strings.Repeat("[", 20000), code: refusal.Malformed, cause: "depth"},
}

func TestJSONGradients(t *testing.T) {
	for _, c := range jsonGradients {
		f, why := ParseGradient([]byte(c.text))
		switch {
		case c.code == "" && (why != nil || !slices.Equal(f.Values, c.values) || !f.Ack || f.AnyRound == strings.Contains(c.text, "round")):
			t.Errorf("%.40q: read %+v, %v", c.text, f, why)
		case c.code != "" && (why == nil || why.Code != c.code || !strings.Contains(why.Message, c.cause)):
			t.Errorf("%.40q: got %v, want %s with %q", c.text, why, c.code, c.cause)
		}
	}
}

func TestJSONCarriesLineageAndExamples(t *testing.T) {
	f, why := ParseGradient([]byte(`{"lineage": "EXAMPLE", "examples": 500.0, "grad": [1]}`))
	if why != nil || f.Lineage != LineageTag("EXAMPLE") || f.Examples != 500 {
		t.Errorf("read %+v, %v", f, why)
	}
}

func TestGetQueries(t *testing.T) {
	query, _ := url.ParseQuery("round=7&after=6&offset=2&count=3&format=json&lineage=L&next")
	want := GetRequest{Round: new(uint64(7)), After: new(uint64(6)), Offset: 2, Count: 3, Format: "json", Lineage: "L"}
	if got, why := ParseGetQuery(query); why != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, why)
	}
	for _, text := range []string{"round=", "after=-1", "count=1.5", "offset=x", "format=xml"} {
		query, _ := url.ParseQuery(text)
		if _, why := ParseGetQuery(query); why == nil || !strings.Contains(why.Message, strings.Split(text, "=")[0]) {
			t.Errorf("%q gave %v", text, why)
		}
	}
}

// checkStream fails unless ReadFrame reads all of data, and makes the same of it as ParseFrame.
func checkStream(t *testing.T, data []byte) {
	t.Helper()
	want, why := ParseFrame(data)
	r := bytes.NewReader(data)
	got, err := ReadFrame(iotest.HalfReader(r), len(data), func(_ Frame, count int) []float32 { return make([]float32, count) })
	got.Count, want.Count = 0, 0 // so that their values are compared
	if r.Len() > 0 || why == nil && got.CodecError != want.CodecError || (err == nil) != (why == nil) || why != nil && err.Error() != why.Error() || !bytes.Equal(got.Append(nil), want.Append(nil)) ||
		why == nil && got.Checksum != want.Checksum {
		t.Fatalf("%.60x: the stream gave %v and left %d bytes; the message gave %v", data, err, r.Len(), why)
	}
}

func TestAStreamIsReadLikeAMessage(t *testing.T) {
	long := Frame{Total: 2*runValues + 5, Examples: 9, Values: make([]float32, 2*runValues+5)}
	long.Values[runValues] = 3
	checkStream(t, long.Append(nil))
	long.Values[runValues+1] = NoLoss()
	checkStream(t, long.Append(nil))
	for _, v := range slices.Concat(vectors(t).Valid, vectors(t).Invalid) {
		checkStream(t, v.bytes())
		for i := range len(v.bytes()) {
			damaged := v.bytes()
			damaged[i] ^= 4
			checkStream(t, damaged)
		}
	}
	for _, v := range vectors(t).Valid {
		data, nowhere := v.bytes(), func(Frame, int) []float32 { return nil }
		if f, err := ReadFrame(bytes.NewReader(data), len(data), nowhere); err != nil || f.Examples != v.Examples {
			t.Errorf("%s without its values: %+v, %v", v.Name, f, err)
		}
		if _, err := ReadFrame(bytes.NewReader(data[:len(data)-1]), len(data), nowhere); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s cut short: %v", v.Name, err)
		}
	}
}

func TestGetRequests(t *testing.T) {
	for text, valid := range map[string]bool{
		"\x00": true, "{\"count\":08,}\x00": true,
		"": true, "\r\n": true, `{"round": 7, "offset": 2, "count": 5, "lineage": "L", "format": "json"}`: true,
		`{"offset": -1}`: false, `{"count": -1}`: false, `{"format": "xml"}`: false, `json`: false, `{"round": 1.5}`: false,
	} {
		if _, why := ParseGetRequest([]byte(text)); (why == nil) != valid {
			t.Errorf("%q gave %v", text, why)
		}
	}
}

func FuzzParseGradient(f *testing.F) {
	for _, v := range slices.Concat(vectors(f).Valid, vectors(f).Invalid) {
		f.Add(v.bytes())
	}
	for _, v := range slices.Concat(compressedVectors(f).Valid, compressedVectors(f).Invalid) {
		f.Add(unhex(v.Hex))
	}
	for _, c := range jsonGradients[:len(jsonGradients)-1] {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if end := len(data) - crc32.Size; IsFrame(data) && end > len(magic) { // or the fuzzer would get no further
			data = binary.LittleEndian.AppendUint32(slices.Clone(data[:end]), crc32.ChecksumIEEE(data[:end]))
		}
		checkStream(t, data)
		frame, why := ParseGradient(data)
		_, getWhy := ParseGetRequest(data)
		for _, why := range []*refusal.Error{why, getWhy} {
			if why != nil && (len(why.Message) > 400 || strings.ContainsAny(why.Message, "\n\r\x1b")) {
				t.Fatalf("the message %q is not fit for a log", why.Message)
			}
		}
		if why == nil && (simd.FirstNonFinite(frame.Values) >= 0 || frame.Offset+len(frame.Values) > frame.Total) {
			t.Fatalf("accepted %+v", frame)
		}
	})
}
