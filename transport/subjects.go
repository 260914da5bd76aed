// Package transport is robustgd's wire format: subjects, binary frames, JSON messages and credentials.
// docs/protocol.md describes the same for other languages.
//
// The Go client is in the client package below this one.
package transport

import (
	"strings"

	"github.com/robustgd/robustgd/internal/names"
)

// Kind is the third token of a subject, as in robustgd.<model>.<kind>.<client>.
type Kind string

// Subjects of these kinds end in the client's name, which is its identity.
const (
	Grad  Kind = "grad"
	Get   Kind = "get"
	Info  Kind = "info"
	Reply Kind = "reply"

	Model  Kind = "model" // an evaluator's Get, for the model itself
	Report Kind = "report"

	Cohort Kind = "cohort" // a relay names its clients in the open round
)

// Subjects of these kinds concern the whole model.
const (
	Params     Kind = "params"
	ParamsJSON Kind = "params.json"
	ParamsDiff Kind = "params.diff"
	Alerts     Kind = "alerts"
	Status     Kind = "status"
	History    Kind = "history"
	Export     Kind = "export"
	Control    Kind = "control"
)

// These subjects concern the whole daemon.
const (
	ModelsSubject   = prefix + "models"
	ClientsSubject  = prefix + "clients"
	BackupSubject   = prefix + "backup"
	DownloadSubject = prefix + "download"
)

const prefix = "robustgd."

// Subject returns the subject of this kind for a model.
func (k Kind) Subject(model string) string { return prefix + model + "." + string(k) }

// ClientSubject returns the subject of this kind for one client of a model.
func (k Kind) ClientSubject(model, client string) string { return k.Subject(model) + "." + client }

// Names returns the model of a subject and its last token. Check both with [ValidName].
func Names(subject string) (model, client string) {
	model, _, _ = strings.Cut(strings.TrimPrefix(subject, prefix), ".")
	return model, subject[strings.LastIndexByte(subject, '.')+1:]
}

// InboxPrefix returns the prefix of the only inboxes that a user may subscribe to.
func InboxPrefix(user string) string { return "_INBOX." + user }

// InboxOwner returns the user in whose inboxes a subject lies, and false if it is no inbox at all.
func InboxOwner(subject string) (user string, ok bool) {
	rest, ok := strings.CutPrefix(subject, InboxPrefix(""))
	user, _, _ = strings.Cut(rest, ".")
	return user, ok
}

// NameRule says in words what [ValidName] checks.
const NameRule = names.Rule

// ValidName reports whether a model or client may have this name.
func ValidName(name string) bool { return names.Valid(name) }
