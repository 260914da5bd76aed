// Package refusal lists the reasons for which the daemon turns a message away.
// The wire format, the round logic and the clients all share it.
package refusal

import (
	"errors"
	"fmt"
)

// Code is the stable name of a reason. It is an error itself, so that errors.Is(err, refusal.Stale) works.
type Code string

func (c Code) Error() string { return string(c) }

// These say that the message is invalid, and count against its sender.
const (
	Malformed Code = "malformed"
	WrongSize Code = "wrong_size"
	NonFinite Code = "non_finite"
	TooLarge  Code = "too_large"
)

// These can happen to any honest client, and are never held against it.
const (
	Checksum     Code = "checksum"
	OutOfOrder   Code = "out_of_order"
	Stale        Code = "stale"
	Future       Code = "future"
	Duplicate    Code = "duplicate"
	Busy         Code = "busy"
	Quarantined  Code = "quarantined"
	Paused       Code = "paused"
	Finished     Code = "finished"
	UnknownModel Code = "unknown_model"
)

// OfModels lists the codes with which a model that exists can refuse a client.
var OfModels = []Code{Malformed, WrongSize, NonFinite, TooLarge, Checksum, OutOfOrder, Stale, Future, Duplicate, Busy, Quarantined, Paused, Finished}

// Failed answers an operator's request that could not be carried out.
const Failed Code = "failed"

// Invalid reports whether the code counts against the sender.
func (c Code) Invalid() bool {
	return c == Malformed || c == WrongSize || c == NonFinite || c == TooLarge
}

// Error is a code with a message that names the cause.
type Error struct {
	Code    Code
	Message string
}

// New returns a refusal with a formatted message.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// From returns the refusal inside err, or else err's text under [Failed].
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Code: Failed, Message: err.Error()}
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }
