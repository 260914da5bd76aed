//go:build !linux

package daemon

// ShedStartup lowers the resident size only on Linux.
func ShedStartup() {}
