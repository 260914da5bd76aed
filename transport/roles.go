package transport

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"slices"
)

// Role says what a user may do.
type Role string

// No role may publish parameters, replies or alerts.
const (
	RoleClient    Role = "client"    // its own subjects, and the parameters
	RoleRelay     Role = "relay"     // speaks for any client but the reference, and may evaluate
	RoleMonitor   Role = "monitor"   // parameters, status and alerts
	RoleAdmin     Role = "admin"     // a monitor that may also export, enrol and act
	RoleEvaluator Role = "evaluator" // reads the model itself, and reports figures
)

// Roles lists every role.
var Roles = []Role{RoleClient, RoleRelay, RoleMonitor, RoleAdmin, RoleEvaluator}

// Enrolment is a user as the daemon knows it.
type Enrolment struct {
	Name   string   `json:"name"`
	Role   Role     `json:"role"`
	Models []string `json:"models,omitempty"` // none means all
	// Hash is the SHA-256 of the password. A slow hash would add nothing to 256 random bits.
	Hash string `json:"password_sha256,omitzero"`
}

// NewPassword returns a random secret.
func NewPassword() string {
	var secret [32]byte
	rand.Read(secret[:])
	return hex.EncodeToString(secret[:])
}

// HashPassword returns what [Enrolment.Hash] holds for a password.
func HashPassword(password string) string {
	sum := sha256.Sum256([]byte(password))
	return hex.EncodeToString(sum[:])
}

// Accepts reports whether password is this user's.
func (e Enrolment) Accepts(password string) bool {
	return subtle.ConstantTimeCompare([]byte(HashPassword(password)), []byte(e.Hash)) == 1
}

// Covers reports whether a model is one of this user's.
func (e Enrolment) Covers(model string) bool {
	return len(e.Models) == 0 || slices.Contains(e.Models, model)
}

// Permissions are the subjects that a NATS server lets one user use.
type Permissions struct {
	Publish, Subscribe         []string
	DenyPublish, DenySubscribe []string
}

// Permissions returns what the user may do. references maps each model that has a reference to that client's name.
func (e Enrolment) Permissions(references map[string]string) Permissions {
	p := Permissions{Subscribe: []string{InboxPrefix(e.Name) + ".>"}}
	speaksFor, models := e.Name, e.Models
	if e.Role == RoleRelay {
		speaksFor = "*"
	}
	if len(models) == 0 {
		models = []string{"*"}
	}
	for _, m := range models {
		if e.Role == RoleEvaluator || e.Role == RoleRelay {
			p.Publish = append(p.Publish, Model.ClientSubject(m, e.Name), Report.ClientSubject(m, e.Name))
		}
		if e.Role == RoleEvaluator { // it cannot take the clients' parameters for the model
			p.Publish, p.Subscribe = append(p.Publish, Info.ClientSubject(m, e.Name)), append(p.Subscribe, Reply.ClientSubject(m, e.Name))
			continue
		}
		p.Publish = append(p.Publish, Get.ClientSubject(m, speaksFor), Info.ClientSubject(m, speaksFor))
		p.Subscribe = append(p.Subscribe, Params.Subject(m), ParamsJSON.Subject(m), ParamsDiff.Subject(m), Reply.ClientSubject(m, speaksFor))
		switch e.Role {
		case RoleRelay:
			p.Publish = append(p.Publish, Cohort.ClientSubject(m, e.Name))
			fallthrough
		case RoleClient:
			p.Publish = append(p.Publish, Grad.ClientSubject(m, speaksFor))
		case RoleAdmin:
			p.Publish = append(p.Publish, Export.Subject(m), Control.Subject(m))
			fallthrough
		case RoleMonitor:
			p.Publish = append(p.Publish, Status.Subject(m), History.Subject(m))
			p.Subscribe = append(p.Subscribe, Alerts.Subject(m))
		}
	}

	switch e.Role {
	case RoleRelay:
		for model, reference := range references {
			for _, kind := range []Kind{Grad, Get, Info} {
				p.DenyPublish = append(p.DenyPublish, kind.ClientSubject(model, reference))
			}
			p.DenySubscribe = append(p.DenySubscribe, Reply.ClientSubject(model, reference))
		}
		slices.Sort(p.DenyPublish)
		slices.Sort(p.DenySubscribe)
	case RoleMonitor:
		p.Publish = append(p.Publish, ModelsSubject)
	case RoleAdmin:
		p.Publish = append(p.Publish, ModelsSubject, DownloadSubject)
		if len(e.Models) == 0 { // or it could enrol its way out of its scope
			p.Publish = append(p.Publish, ClientsSubject, BackupSubject)
		}
	}
	return p
}

// Announcements returns the subjects on which the daemon alone publishes.
func Announcements() []string {
	return []string{Params.Subject("*"), ParamsJSON.Subject("*"), ParamsDiff.Subject("*"), Alerts.Subject("*"), Reply.ClientSubject("*", "*")}
}

// DaemonPermissions returns what the daemon's user needs on an existing NATS server. The commands
// beside the daemon log in as that user too, with the inboxes of commandUser.
func DaemonPermissions(commandUser string) Permissions {
	requests := []string{Status.Subject("*"), History.Subject("*"), Export.Subject("*"), Control.Subject("*"), ModelsSubject, DownloadSubject, ClientsSubject, BackupSubject}
	return Permissions{
		Publish: slices.Concat(Announcements(), requests, []string{InboxPrefix(">")}),
		Subscribe: append(requests, Grad.ClientSubject("*", "*"), Get.ClientSubject("*", "*"), Info.ClientSubject("*", "*"),
			Model.ClientSubject("*", "*"), Report.ClientSubject("*", "*"), Cohort.ClientSubject("*", "*"),
			Alerts.Subject("*"), InboxPrefix(commandUser)+".>"),
	}
}
