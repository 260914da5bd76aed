package admin

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
)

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
	// WriteError is set while the state cannot be saved, and so no round is published; or while the alert history cannot.
	WriteError string `json:"write_error,omitzero"`
	// ActiveAlerts has each alert that nothing has cleared yet, with how many clients it is about, or else 1.
	ActiveAlerts alert.Active `json:"active_alerts"`
	// NotifyWaiting counts the alerts that the hook has yet to take, and NotifyError says why its last attempt failed.
	NotifyWaiting int    `json:"notify_waiting,omitzero"`
	NotifyError   string `json:"notify_error,omitzero"`
	// Upstream is set on a gateway, whose steps are the rounds that it has aggregated.
	Upstream *Upstream `json:"upstream,omitzero"`

	KnownClients int                     `json:"known_clients"`
	Clients      map[string]ClientStatus `json:"clients"`                // those that most need a look
	MoreSuspects []string                `json:"more_suspects,omitzero"` // for whom Clients has no room

	SilentClients int `json:"silent_clients"`
	// NeverHeard names the first of the enrolled clients that have sent this model nothing.
	NeverHeard      []string `json:"never_heard"`
	NeverHeardCount int      `json:"never_heard_count"`

	Checkpoints []Checkpoint `json:"checkpoints"`

	Experiment int         `json:"experiment"`
	Evaluation *Evaluation `json:"evaluation,omitzero"` // nil without a report or an evaluation table
}

// Evaluation is what evaluators have reported, and how the config judges it.
type Evaluation struct {
	store.Evaluation
	Metric   string `json:"metric,omitzero"`
	Patience int    `json:"patience,omitzero"`
}

// ClientOrder returns the names of the clients, from the one that most needs a look.
func (s Status) ClientOrder() []string {
	return slices.SortedFunc(maps.Keys(s.Clients), func(a, b string) int {
		return cmp.Or(s.Clients[a].Compare(s.Clients[b]), cmp.Compare(a, b))
	})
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
	Share    float64    `json:"share"`     // its part of the recent steps
	Ignored  bool       `json:"ignored"`   // the rule keeps almost none of its gradients
	LastSeen *time.Time `json:"last_seen"` // nil if that is unknown
	Silent   bool       `json:"silent"`
	LeftOut  bool       `json:"left_out"`
	Awaited  bool       `json:"awaited"` // the open round is waiting for it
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
	for i, applies := range []bool{c.Awaited, invalid, c.Silent, c.LeftOut, c.Ignored, c.Spent > 0, c.Suspect, c.Quarantined} {
		if applies {
			rank = i + 1
		}
	}
	return rank, refused
}

// Upstream is a gateway's part of a [Status].
type Upstream struct {
	Model      string `json:"model"` // its name there
	State      string `json:"state"`
	Reason     string `json:"reason,omitzero"` // why it is down
	HasParams  bool   `json:"has_params"`
	Aggregated bool   `json:"aggregated"` // the devices have done their part of this round
}

// The states of a gateway's uplink.
const (
	UplinkUp          = "up"
	UplinkDown        = "down"
	UplinkPaused      = "paused"      // by the upstream
	UplinkQuarantined = "quarantined" // by the upstream
)
