package transport

import (
	"bytes"
	"encoding/hex"
	"os"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/refusal"
)

type compressedVector struct {
	Name, Hex, Before, Values string
	Code                      refusal.Code
}

func compressedVectors(t testing.TB) (all struct{ Valid, Invalid []compressedVector }) {
	data, err := os.ReadFile("testdata/compressed-frames.json")
	if err == nil {
		err = json.Unmarshal(data, &all, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil || len(all.Valid) == 0 || len(all.Invalid) == 0 {
		t.Fatalf("reading the vectors: %v", err)
	}
	return all
}

func unhex(text string) []byte {
	data, _ := hex.DecodeString(text)
	return data
}

func TestCompressedFramesAreByteExact(t *testing.T) {
	for _, v := range compressedVectors(t).Valid {
		data, before := unhex(v.Hex), simd.Values[float32](unhex(v.Before))
		checkStream(t, data)
		f, why := ParseFrame(data)
		if why != nil || before != nil && !f.AddTo(before) || !bytes.Equal(simd.Bytes(f.Values), unhex(v.Values)) {
			t.Fatalf("%s: read %v, %v", v.Name, f.Values, why)
		}
		if !bytes.Equal(f.Append(nil), data) || f.Size() != len(data) || f.CodecError == 0 {
			t.Errorf("%s: wrote %x, with an error of %v", v.Name, f.Append(nil), f.CodecError)
		}
		if f, _ = ParseFrame(data); before != nil && f.AddTo(make([]float32, f.Total)) {
			t.Errorf("%s fits other parameters", v.Name)
		}
	}
	for _, v := range compressedVectors(t).Invalid {
		checkStream(t, unhex(v.Hex))
		if _, why := ParseFrame(unhex(v.Hex)); why == nil || why.Code != v.Code {
			t.Errorf("%s: got %v, want %s", v.Name, why, v.Code)
		}
	}
}
