//go:build !amd64 && !arm64

package codec

func supported() []kernels { return []kernels{plain} }
