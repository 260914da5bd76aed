// Package admin is how the commands reach a daemon: the messages, a connection that sends them, and the way to
// the state of one that is stopped.
package admin

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/transport"
)

// User is the name of the credential that the daemon keeps in its state folder. It cannot be enrolled.
const User = "robustgd-admin"

// Alert is the object in the log, on a model's alerts subject, and in its history.
type Alert struct {
	Time  string `json:"ts"`
	Level string `json:"level"`
	alert.Alert
	ID    uint64 `json:"alert_id"`
	Model string `json:"model"`
	By    string `json:"by,omitzero"` // the operator whose action raised it
}

// Limit is part of a request whose answer is cut to fit one message.
type Limit struct {
	MaxBytes int64 `json:"-"`
}

// LimitTo is for the daemon, which knows the limits at both ends.
func (l *Limit) LimitTo(bytes int64) { l.MaxBytes = bytes }

// HistoryRequest asks for the stored alerts whose id is above After. With FromRound it asks for the history of rounds.
type HistoryRequest struct {
	Limit
	After     uint64  `json:"after"`
	FromRound *uint64 `json:"from_round,omitzero"`
}

// HistoryPage is as many of them as fit a message, oldest first.
type HistoryPage struct {
	Alerts []jsontext.Value `json:"alerts"`
	Rounds []experiment.Row `json:"rounds,omitempty"`
	More   bool             `json:"more"`
}

// Models answers a message on [transport.ModelsSubject].
type Models struct {
	Models []string `json:"models"`
}

// Action is something that an operator asks for.
type Action string

// The actions on a model's control subject.
const (
	Pause       Action = "pause"
	Resume      Action = "resume"
	ResetBudget Action = "reset_budget"
	Release     Action = "release"
	Rollback    Action = "rollback"
	Reset       Action = "reset" // answered with an [experiment.Switch]

	DeleteExperiments Action = "delete_experiments"
)

// The actions on [transport.ClientsSubject].
const (
	Add    Action = "add"
	List   Action = "list"
	Revoke Action = "revoke"
	Rotate Action = "rotate"
)

// ControlRequest asks for an action on one model.
type ControlRequest struct {
	Operator
	Action  Action            `json:"action"`
	Client  string            `json:"client,omitzero"`
	Clients []string          `json:"clients,omitzero"` // of a revocation, or of a release in place of Client
	To      *uint64           `json:"to,omitzero"`      // the round of a rollback's checkpoint
	From    experiment.Source `json:"from,omitzero"`    // of a reset

	Experiments []int `json:"experiments,omitzero"` // to delete
}

// ControlResult says whether the action changed anything.
type ControlResult struct {
	Model   string `json:"model"`
	Changed bool   `json:"changed"`
	// Released lists those of a release's clients against whom something stood.
	Released []string `json:"released,omitzero"`
	// Finished says that a resume has found the model finished, so that it still takes no gradients.
	Finished bool `json:"finished,omitzero"`
	// After a rollback, the checkpoint's round and the new one.
	ToRound *uint64 `json:"to_round,omitzero"`
	Round   uint64  `json:"round,omitzero"`
}

// ClientsRequest asks for an action on the enrolments. For [List], Name is where the last page ended.
type ClientsRequest struct {
	Operator
	Users  []Entry        `json:"users,omitzero"` // in place of Name, with passwords that the sender has made
	Batch  Batch          `json:"batch,omitzero"`
	Skip   int            `json:"skip,omitzero"` // for [Changes], the notes that earlier pages had
	Action Action         `json:"action"`
	Name   string         `json:"name"`
	Role   transport.Role `json:"role,omitzero"`
	Models []string       `json:"models,omitzero"`
}

// ClientsPage answers [List], in the order of the names.
type ClientsPage struct {
	Clients []Enrolled `json:"clients"`
	More    bool       `json:"more"`
}

// Enrolled describes one user.
type Enrolled struct {
	Name      string         `json:"name"`
	Role      transport.Role `json:"role"`
	Models    []string       `json:"models"` // none means all
	Connected bool           `json:"connected"`
	Heard     bool           `json:"heard"`     // by any model
	LastSeen  *time.Time     `json:"last_seen"` // nil for never, or if the time is unknown
}

// Download names bytes that are too many for one message. Sent to [transport.DownloadSubject], it asks for the
// next piece of them, which must start at Offset. The answer is [PieceMark] and the piece; an empty piece is the end.
type Download struct {
	Limit
	ID     string `json:"id"`
	Size   int64  `json:"size,omitzero"` // if it is known beforehand
	Offset int64  `json:"offset,omitzero"`
}

// PieceMark tells a piece of a [Download] from a refusal.
const PieceMark = 0
