// Package names checks and lists the names of models and clients, for the engine and the wire format alike.
package names

import (
	"fmt"
	"strings"
)

// Rule says in words what [Valid] checks.
const Rule = "1 to 64 letters, digits, _ or -"

// Valid reports whether a model or client may have this name.
func Valid(name string) bool {
	for _, c := range []byte(name) {
		if (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '_' && c != '-' {
			return false
		}
	}
	return len(name) >= 1 && len(name) <= 64
}

// FirstFew lists names in a message, as in "a, b, c, d, e and 7 more".
func FirstFew(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
