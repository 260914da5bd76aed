package transport

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"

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
		if v.Loss != nil {
			want.Loss = *v.Loss
		}
		// A message with headers starts at an odd address.
		got, why := ParseFrame(append([]byte{0}, v.bytes()...)[1:])
		if why != nil || !bytes.Equal(got.Append(nil), want.Append(nil)) || got.Coarse != (v.Type >= typeFloat16) {
			t.Errorf("%s: read %+v, %v", v.Name, got, why)
		}
		if encoded := want.Append(nil); v.Type == typeFloat32 && !bytes.Equal(encoded, v.bytes()) {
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
	{text: `[1, NaN]`, code: refusal.NonFinite, cause: "NaN"},
	{text: `[nan]`, code: refusal.NonFinite, cause: "nan"},
	{text: `{"grad": [1, -Infinity]}`, code: refusal.NonFinite, cause: "-Infinity"},
	{text: `{"grad": [1], "loss": NaN}`, code: refusal.NonFinite, cause: "NaN"},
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

func TestGetRequests(t *testing.T) {
	for text, valid := range map[string]bool{
		"": true, "\r\n": true, `{"round": 7, "offset": 2, "format": "json"}`: true,
		`{"offset": -1}`: false, `{"format": "xml"}`: false, `json`: false, `{"round": 1.5}`: false,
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
	for _, c := range jsonGradients[:len(jsonGradients)-1] {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if end := len(data) - crc32.Size; IsFrame(data) && end > len(magic) { // or the fuzzer would get no further
			data = binary.LittleEndian.AppendUint32(slices.Clone(data[:end]), crc32.ChecksumIEEE(data[:end]))
		}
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
