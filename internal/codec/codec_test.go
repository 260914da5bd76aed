package codec

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/simd"
)

func normal(count int, scale float64) []float32 {
	random := rand.New(rand.NewPCG(3, uint64(count)))
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(scale * random.NormFloat64())
	}
	return values
}

func decode(data []byte) ([]float32, Payload, error) {
	p, err := Parse(data)
	if err != nil {
		return nil, p, err
	}
	values := make([]float32, p.Count)
	return values, p, p.Decode(values)
}

func roundTrip(t *testing.T, c *Codec, values []float32, o Options) ([]float32, Payload) {
	t.Helper()
	data := c.Append([]byte("before"), values, o)[len("before"):]
	decoded, p, err := decode(data)
	if err != nil || len(data) != c.Size(len(values), o.Exact) {
		t.Fatalf("%d bytes, error %v", len(data), err)
	}
	return decoded, p
}

func TestTheErrorIsSmallAndAsStated(t *testing.T) {
	spike := make([]float32, 1000)
	spike[700] = 3
	shapes := map[string][]float32{
		"normal": normal(5000, 1), "huge": normal(999, 1e37), "tiny": normal(256, 1e-35), "one": {2}, "spike": spike,
		"constant": slices.Repeat([]float32{0.1}, MaxValues), "zero": make([]float32, 300),
	}
	for name, most := range map[string]float64{"bfloat16": 0.004, "4bit": 0.125} {
		for shape, values := range shapes {
			for _, goal := range []Goal{Unbiased, Nearest} {
				decoded, p := roundTrip(t, Named(name), values, Options{Seed: 5, Goal: goal})
				distance, length := simd.Distance(decoded, values), simd.Norm(values)
				if !(distance <= most*length && distance <= p.Error && p.Error <= most*length) {
					t.Errorf("%s, %s: an error of %g is stated as %g, for a length of %g", name, shape, distance, p.Error, length)
				}
			}
		}
	}
}

func TestErrorsOfGradientsCancel(t *testing.T) {
	const trials = 2000
	values, mean := normal(300, 1), make([]float32, 300)
	for seed := range uint64(trials) {
		decoded, _ := roundTrip(t, Named("4bit"), values, Options{Seed: seed})
		for i, x := range decoded {
			mean[i] += x / trials
		}
	}
	if bias := simd.Distance(mean, values) / simd.Norm(values); bias > 0.15/math.Sqrt(trials) {
		t.Errorf("the mean is off by %g", bias)
	}
}

func TestExactRunsKeepTheirBitsAndSpareTheirNeighbours(t *testing.T) {
	values := normal(600, 1e-3)
	exact := Clip([]Run{{90, 20}, {350, 30}, {699, 9}, {900, 1}}, Run{100, 600})
	if !slices.Equal(exact, []Run{{0, 10}, {250, 30}, {599, 1}}) {
		t.Fatalf("clipped to %v", exact)
	}
	values[3], values[260], values[599] = 1234.567, 1e20, -7.1
	for _, c := range All {
		decoded, _ := roundTrip(t, c, values, Options{Exact: exact})
		if decoded[3] != values[3] || decoded[599] != values[599] || !slices.Equal(decoded[250:280], values[250:280]) || simd.Distance(decoded, values) > 0.004 {
			t.Errorf("%s is off by %g", c.Name, simd.Distance(decoded, values))
		}
	}
}

// vector is one of the published examples. A valid one has the float32 values before and after, as hex.
type vector struct{ Name, Payload, Values, Decoded, Error string }

func vectors(tb testing.TB) (all []vector) {
	data, err := os.ReadFile("../../transport/testdata/compressed.json")
	if err == nil {
		err = json.Unmarshal(data, &all)
	}
	if err != nil || len(all) == 0 {
		tb.Fatalf("%d vectors, error %v", len(all), err)
	}
	return all
}

func TestThePublishedVectors(t *testing.T) {
	for _, v := range vectors(t) {
		payload, _ := hex.DecodeString(v.Payload)
		decoded, _, err := decode(payload)
		if v.Error != "" {
			if err == nil || !strings.Contains(err.Error(), v.Error) {
				t.Errorf("%s: error %v, want %q", v.Name, err, v.Error)
			}
		} else if got := hex.EncodeToString(simd.Bytes(decoded)); err != nil || got != v.Decoded {
			t.Errorf("%s: decoded to %s, error %v", v.Name, got, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, v := range vectors(f) {
		payload, _ := hex.DecodeString(v.Payload)
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		fast, _, err := decode(data)
		if len(fast) > 2*len(data) {
			t.Fatalf("%d bytes made %d values", len(data), len(fast))
		}
		defer func(k kernels) { best = k }(best)
		best = plain
		slow, _, plainErr := decode(data)
		if (err == nil) != (plainErr == nil) || err == nil && !bytes.Equal(simd.Bytes(fast), simd.Bytes(slow)) {
			t.Fatalf("the instruction sets disagree; errors %v and %v", err, plainErr)
		}
	})
}

func BenchmarkCodec(b *testing.B) {
	values := normal(MaxValues, 1)
	for _, c := range All {
		data := c.Append(nil, values, Options{})
		b.Run(c.Name+"/encode", func(b *testing.B) {
			b.SetBytes(4 * MaxValues)
			for b.Loop() {
				c.Append(data[:0], values, Options{})
			}
		})
		b.Run(c.Name+"/decode", func(b *testing.B) {
			p, err := Parse(data)
			dst := make([]float32, MaxValues)
			b.SetBytes(4 * MaxValues)
			for b.Loop() {
				err = p.Decode(dst)
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}
