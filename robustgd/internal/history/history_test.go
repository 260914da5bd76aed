package history

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/simd"
)

// fleet has clients whose losses are bowls, each around a mixture of a few shared targets.
type fleet struct {
	random  *rand.Rand
	targets [][]float32
	past    [][]float32 // the parameters of each round
	forge   func(client int, gradient []float32)
	age     int
}

func newFleet(s Settings) *fleet {
	f := &fleet{random: rand.New(rand.NewPCG(s.Seed, 1)), past: [][]float32{make([]float32, s.Size)}, forge: func(int, []float32) {}}
	shared := [][]float32{f.normal(s.Size), f.normal(s.Size), f.normal(s.Size), f.normal(s.Size)}
	for range s.Clients {
		target := make([]float32, s.Size)
		for _, v := range shared {
			part := f.random.Float32()
			for j := range target {
				target[j] += part * v[j]
			}
		}
		f.targets = append(f.targets, target)
	}
	return f
}

func (f *fleet) normal(size int) []float32 {
	v := make([]float32, size)
	for j := range v {
		v[j] = float32(f.random.NormFloat64())
	}
	return v
}

// run shows each history the same rounds.
func (f *fleet) run(rounds int, histories ...*History) {
	for range rounds {
		number := len(f.past) - 1
		used, next := max(0, number-f.age), slices.Clone(f.past[number])
		var gradients []round.Gradient
		var norms []float64
		for i, target := range f.targets {
			values := f.normal(len(target))
			for j := range values {
				values[j] = 0.1*values[j] + f.past[used][j] - target[j]
				next[j] -= 0.03 * values[j] / float32(len(f.targets))
			}
			f.forge(i, values)
			gradients = append(gradients, round.Gradient{Client: fmt.Sprintf("c%04d", i), Values: values, Round: uint64(used)})
			norms = append(norms, simd.Norm(values))
		}
		for _, h := range histories {
			h.Observe(uint64(number), gradients, norms, f.past[number])
			h.Remember(slices.Repeat([]float64{1}, len(gradients)))
		}
		f.past = append(f.past, next)
	}
}

func TestAFlippedClientHasAFallingSlope(t *testing.T) {
	for _, age := range []int{0, 3} {
		s := Settings{Size: 300, Clients: 7, Tolerate: 1, MaxStaleness: uint64(age), Seed: 1}
		f, h := newFleet(s), New(s)
		f.age, f.forge = age, func(client int, g []float32) {
			if client == 0 {
				simd.Scale(g, g, -1)
			}
		}
		f.run(40, h)
		for i, r := range h.Records() {
			if slope := r.Slope(); i == 0 && slope > -4 || i > 0 && slope < 4 {
				t.Errorf("%d rounds stale: client %d has the slope %v", age, i, slope)
			}
		}
	}
}

func TestARestoredHistoryGoesOnToTheSameBits(t *testing.T) {
	for _, clients := range []int{7, 100} {
		s := Settings{Size: 40, Clients: clients, Tolerate: clients / 5, MaxStaleness: 2, Seed: 2}
		f, h := newFleet(s), New(s)
		f.age = 2
		f.run(7, h)
		saved, err := cbor.Marshal(h.State())
		var state State
		if err != nil || cbor.Unmarshal(saved, &state) != nil {
			t.Fatal("the state does not survive encoding:", err)
		}
		restored := Restore(s, state)
		f.run(9, h, restored)
		if !reflect.DeepEqual(h.State(), restored.State()) {
			t.Errorf("with %d clients the states differ", clients)
		}
	}
}

func TestNewNamesDoNotPushOutARegular(t *testing.T) {
	h := New(Settings{Size: 2, Clients: 3, Tolerate: 1})
	values := []float32{1, 2}
	for number := range uint64(1000) {
		gradients := []round.Gradient{{Client: fmt.Sprint("a", number), Values: values}, {Client: fmt.Sprint("b", number), Values: values}}
		if number < 2 || number%200 == 0 {
			gradients = append(gradients, round.Gradient{Client: "regular", Values: values})
		}
		h.Observe(number, gradients, []float64{1, 1, 1}, values)
		h.Remember([]float64{1, 1, 1})
	}
	if r := h.Find("regular"); len(h.Records()) > minRecords || r == nil || r.Count != 6 {
		t.Errorf("there are %d records, and the regular's is %+v", len(h.Records()), r)
	}
}
