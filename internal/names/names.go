// Package names holds the rule for the names of models and clients, which the engine and the wire format share.
package names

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
