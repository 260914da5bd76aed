// Package testneed finds the outside programs that some tests run.
package testneed

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of a program, or calls [Missing].
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, err)
	}
	return path
}

// Missing skips a test for lack of something, or fails it if CI=true.
func Missing(t testing.TB, why error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(why)
	}
	t.Skip(why)
}
