package alert

// Remedy is an operation that an alert recommends. The program that runs the engine knows how its operator
// carries one out: the daemon appends its shell commands to [Alert.Action].
type Remedy string

// Revoke and Release concern the alert's Client or Clients, or else the first of its Suspects.
const (
	Inspect     Remedy = "inspect" // read the model's status
	Pause       Remedy = "pause"
	Resume      Remedy = "resume"
	Rollback    Remedy = "rollback" // to where the charges began
	ResetBudget Remedy = "reset_budget"
	Revoke      Remedy = "revoke"
	Release     Remedy = "release"
)
