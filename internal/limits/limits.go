// Package limits holds what the library, the wire format and the model files must agree on, as none imports another.
package limits

// MaxValues is the size of the largest model.
const MaxValues = 1 << 28
