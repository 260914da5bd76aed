// Package admin is how the commands talk to a running daemon: the messages, and a connection that sends them.
package admin

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/robustgd/robustgd/daemon/store"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/transport"
)

// User is the name of the credential that the daemon keeps in its state folder. It cannot be enrolled.
const User = "robustgd-admin"

// MaxListed bounds the clients in a [Status], and the names that it is waiting for.
const MaxListed = 200

// Status answers a message on a model's status subject.
type Status struct {
	Model string `json:"model"`
	State string `json:"state"`
	Size  int    `json:"size"`
	// Leader is the daemon that answered, of several that share a store.
	Leader string `json:"leader,omitzero"`
	Figures

	Have       int      `json:"have"`
	Need       int      `json:"need"`
	Full       int      `json:"full"`
	WaitingFor []string `json:"waiting_for"`
	// WriteError is set while the state cannot be saved, and so no round is published.
	WriteError string `json:"write_error,omitzero"`
	// Upstream is set on a gateway, whose steps are the rounds that it has aggregated.
	Upstream *Upstream `json:"upstream,omitzero"`

	KnownClients int                     `json:"known_clients"`
	Clients      map[string]ClientStatus `json:"clients"` // those that most need a look

	Checkpoints []Checkpoint `json:"checkpoints"`
}

// Figures is the engine's status without its MarshalJSON, which would speak for the whole of a [Status].
type Figures robustgd.Status

// Checkpoint is a model that a rollback can return to.
type Checkpoint struct {
	store.Checkpoint
	// BeforeEpisode marks the one from just before the latest episode's first charged step.
	BeforeEpisode bool `json:"before_episode"`
}

// ClientStatus is one client's entry in a [Status].
type ClientStatus struct {
	Accepted uint64                  `json:"accepted"`
	Refused  map[refusal.Code]uint64 `json:"refused"`
	robustgd.Verdict
	LeftOut bool `json:"left_out"`
	Awaited bool `json:"awaited"` // the open round is waiting for it
}

// Compare is negative if c needs a look more than other does.
func (c ClientStatus) Compare(other ClientStatus) int {
	concern, refused := c.concern()
	otherConcern, otherRefused := other.concern()
	return cmp.Or(cmp.Compare(otherConcern, concern), cmp.Compare(other.Spent, c.Spent), cmp.Compare(otherRefused, refused))
}

// concern ranks the client's gravest kind of trouble, and counts its refusals.
func (c ClientStatus) concern() (rank int, refused uint64) {
	invalid := false
	for code, n := range c.Refused {
		refused, invalid = refused+n, invalid || code.Invalid()
	}
	for i, applies := range []bool{c.Awaited, invalid, c.LeftOut, c.Spent > 0, c.Suspect, c.Quarantined} {
		if applies {
			rank = i + 1
		}
	}
	return rank, refused
}

// Alert is the object in the log, on a model's alerts subject, and in its history.
type Alert struct {
	Time  string `json:"ts"`
	Level string `json:"level"`
	alert.Alert
	ID    uint64 `json:"alert_id"`
	Model string `json:"model"`
}

// HistoryRequest asks for the stored alerts whose id is above After.
type HistoryRequest struct {
	After uint64 `json:"after"`
}

// HistoryPage is as many of them as fit a message, oldest first.
type HistoryPage struct {
	Alerts []jsontext.Value `json:"alerts"`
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
	Action Action  `json:"action"`
	Client string  `json:"client,omitzero"`
	To     *uint64 `json:"to,omitzero"` // the round of a rollback's checkpoint
}

// ControlResult says whether the action changed anything.
type ControlResult struct {
	Model   string `json:"model"`
	Changed bool   `json:"changed"`
	// After a rollback, the checkpoint's round and the new one.
	ToRound *uint64 `json:"to_round,omitzero"`
	Round   uint64  `json:"round,omitzero"`
}

// ClientsRequest asks for an action on the enrolments. For [List], Name is where the last page ended.
type ClientsRequest struct {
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
}

// Download names bytes that are too many for one message. Sent to [transport.DownloadSubject], it asks for the
// next piece of them, which must start at Offset. The answer is [PieceMark] and the piece; an empty piece is the end.
type Download struct {
	ID     string `json:"id"`
	Size   int64  `json:"size,omitzero"` // if it is known beforehand
	Offset int64  `json:"offset,omitzero"`
}

// PieceMark tells a piece of a [Download] from a refusal.
const PieceMark = 0
