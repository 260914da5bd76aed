package codec

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/robustgd/robustgd/internal/simd"
)

func TestEveryInstructionSetAgreesWithPlainGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, k := range supported() {
		for range 50 {
			var z block
			var signs blockSigns
			for i := range z {
				z[i], signs[i/8] = float32(5*random.NormFloat64()), byte(random.Uint32())
			}
			z[0], z[1], z[2] = 0, -8, 7
			same := func(kernel string, run func(kernels, *block)) {
				got, want := z, z
				run(k, &got)
				run(plain, &want)
				if !bytes.Equal(simd.Bytes(got[:]), simd.Bytes(want[:])) {
					t.Fatalf("%s %s gives\n%v, want\n%v", k.name, kernel, got, want)
				}
			}
			same("flip", func(k kernels, b *block) { k.flip(b, &signs, 0.3) })
			same("hadamard", func(k kernels, b *block) { k.hadamard(b) })
			same("bfloat16", func(k kernels, b *block) {
				var halves [blockValues]uint16
				b[3], b[4], b[5], b[6] = math.MaxFloat32, -math.MaxFloat32, 1+1.0/256, 1+3.0/256
				k.toBFloat16(&halves, b)
				k.fromBFloat16(b, &halves)
			})

			var got, want codes
			zu, uu := k.quantize(&got, &z)
			wantZU, wantUU := plain.quantize(&want, &z)
			if got != want || uu != wantUU || math.Abs(float64(zu/wantZU-1)) > 1e-5 {
				t.Fatalf("%s quantize gives %x, %v, %v, want %x, %v, %v", k.name, got, zu, uu, want, wantZU, wantUU)
			}
			same("expand", func(k kernels, b *block) { k.expand(b, &want) })
		}
	}
}

func TestHadamardIsSylvestersMatrix(t *testing.T) {
	for _, column := range []int{0, 1, 37, 255} {
		var b block
		b[column] = 1
		best.hadamard(&b)
		for row, got := range b {
			want := float32(1)
			for shared := row & column; shared != 0; shared &= shared - 1 {
				want = -want
			}
			if got != want {
				t.Fatalf("H[%d][%d] is %v", row, column, got)
			}
		}
	}
}
