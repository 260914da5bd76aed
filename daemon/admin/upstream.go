package admin

// The states of a gateway's uplink.
const (
	UplinkUp          = "up"
	UplinkDown        = "down"
	UplinkPaused      = "paused"      // by the upstream
	UplinkQuarantined = "quarantined" // by the upstream
)

// Upstream is a gateway's part of a [Status].
type Upstream struct {
	Model      string `json:"model"` // its name there
	State      string `json:"state"`
	Reason     string `json:"reason,omitzero"` // why it is down
	HasParams  bool   `json:"has_params"`
	Aggregated bool   `json:"aggregated"` // the devices have done their part of this round
}
