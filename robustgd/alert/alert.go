// Package alert names the changes of state that an operator must hear of.
package alert

// Event says what happened. Log rules match on these names, so they never change.
type Event string

// Each group lists the events that begin a lasting state, then the one that clears it.
const (
	BudgetWarning   Event = "budget_warning"
	BudgetExceeded  Event = "budget_exceeded"
	BudgetRecovered Event = "budget_recovered"

	ClientSuspect Event = "client_suspect"
	ClientCleared Event = "client_cleared"

	ClientQuarantined Event = "client_quarantined"
	ClientReleased    Event = "client_released"

	ClientIgnored Event = "client_ignored"
	ClientCounted Event = "client_counted"

	ClientLeftOut  Event = "client_left_out"
	ClientIncluded Event = "client_included"

	ClientsSilent Event = "clients_silent"
	ClientsHeard  Event = "clients_heard"

	RoundStalled Event = "round_stalled"
	RoundResumed Event = "round_resumed"

	Diverging         Event = "diverging"
	DivergenceStopped Event = "divergence_stopped"

	StepRejected Event = "step_rejected"
	StepAccepted Event = "step_accepted"

	TrainingPaused  Event = "training_paused"
	TrainingResumed Event = "training_resumed"

	StateWriteFailed    Event = "state_write_failed"
	StateWriteRecovered Event = "state_write_recovered"

	UplinkLost     Event = "uplink_lost"
	UplinkRestored Event = "uplink_restored"

	GatewayQuarantined Event = "gateway_quarantined"
	GatewayReleased    Event = "gateway_released"

	CertificateExpiring Event = "certificate_expiring"
	CertificateExpired  Event = "certificate_expired"
	CertificateRenewed  Event = "certificate_renewed"
)

// These begin no lasting state.
const (
	RolledBack         Event = "rolled_back"
	ClientsIdentical   Event = "clients_identical"
	ClientUnusual      Event = "client_unusual"
	ModelReset         Event = "model_reset"
	ExperimentsDeleted Event = "experiments_deleted"
)

// Level is the log level of the event: "error" where the model is at risk, "warn" for other trouble,
// and "info" for the events that clear a state.
func (e Event) Level() string {
	switch e {
	case BudgetExceeded, Diverging, StepRejected, StateWriteFailed, CertificateExpired:
		return "error"
	case BudgetWarning, ClientSuspect, ClientQuarantined, ClientIgnored, ClientLeftOut, ClientsSilent, RoundStalled, TrainingPaused, UplinkLost, GatewayQuarantined,
		CertificateExpiring, RolledBack, ClientsIdentical, ClientUnusual:
		return "warn"
	default:
		return "info"
	}
}

// MaxNamed is the most clients that one alert names.
const MaxNamed = 200

// Alert is one change of state. Only the fields that concern its event are set.
type Alert struct {
	Event   Event  `json:"event"`
	Message string `json:"msg"`
	Round   uint64 `json:"round"`
	Action  string `json:"action"` // what the operator should do now, in plain words

	Remedies []Remedy `json:"-"` // the operations that Action calls for, in order

	Spent    *float64 `json:"spent,omitzero"`
	Budget   *float64 `json:"budget,omitzero"`
	Suspects []Share  `json:"suspects,omitzero"`
	Client   string   `json:"client,omitzero"`
	Clients  []string `json:"clients,omitzero"` // in place of Client, where one alert reports on several; the first [MaxNamed]
	Count    *int     `json:"count,omitzero"`   // of those clients, named or not
	Harmed   *bool    `json:"harmed,omitzero"`  // whether the corruption can have harmed the model
	Reason   string   `json:"reason,omitzero"`
	Have     *int     `json:"have,omitzero"`
	Need     *int     `json:"need,omitzero"`
	ToRound  *uint64  `json:"to_round,omitzero"`
}

// Share is one client's part, from 0 to 1, of the corruption that was charged.
type Share struct {
	Client string  `json:"client"`
	Share  float64 `json:"share"`
}

// Active has an entry for each event that begins a lasting state, which is 0 unless the state holds.
// For an event about clients it counts them.
type Active map[Event]int

// Set enters an event that concerns no one client.
func (a Active) Set(e Event, holds bool) {
	if a[e] = 0; holds {
		a[e] = 1
	}
}
