package simd

import (
	"runtime"
	"unsafe"
)

// loadsAnywhere says that the processor, and each kernel for it, reads a number at any address.
const loadsAnywhere = runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64"

// Bytes returns the little-endian bytes of v without copying them.
func Bytes[T float32 | float64 | uint16](v []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(v))), len(v)*int(unsafe.Sizeof(v[0])))
}

// Values reads b as little-endian values, ignoring an incomplete last one.
// The result shares b's memory unless b is misaligned and the processor minds that.
func Values[T float32 | float64 | uint16](b []byte) []T {
	var value T
	n := len(b) / int(unsafe.Sizeof(value))
	if n == 0 {
		return nil
	}
	first := unsafe.Pointer(&b[0])
	if loadsAnywhere || uintptr(first)%unsafe.Alignof(value) == 0 {
		return unsafe.Slice((*T)(first), n)
	}
	aligned := make([]T, n)
	copy(Bytes(aligned), b)
	return aligned
}
