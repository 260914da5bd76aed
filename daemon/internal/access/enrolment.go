package access

import (
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/transport"
)

// compareName ignores case: names that differ only in it mislead an operator, and share a file on some disks.
func compareName(e transport.Enrolment, name string) int {
	return strings.Compare(strings.ToLower(e.Name), strings.ToLower(name))
}

// Enrol keeps the broker's users and the stored enrolments the same.
func (a *embedded) Enrol(r admin.ClientsRequest) (any, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	at, taken := slices.BinarySearchFunc(a.enrolled, r.Name, compareName)
	switch {
	case r.Action == admin.List:
		if taken {
			at++
		}
		return a.list(a.enrolled[at:]), nil
	case r.Action == admin.Add && taken:
		return nil, fmt.Errorf("%s is enrolled already; `robustgd client rotate %[1]s` gives it a new password", a.enrolled[at].Name)
	case r.Action == admin.Add:
		return a.add(at, transport.Enrolment{Name: r.Name, Role: r.Role, Models: r.Models})
	case !taken || a.enrolled[at].Name != r.Name:
		return nil, fmt.Errorf("%.64q is not enrolled; see `robustgd client list`", r.Name)
	case r.Action == admin.Rotate:
		return a.issue(&a.enrolled[at], "client_rotated", "has a new password")
	case r.Action == admin.Revoke:
		return struct{}{}, a.revoke(at)
	default:
		return nil, fmt.Errorf("there is no action %.32q", r.Action)
	}
}

func (a *embedded) Enrolled(model string) []string {
	a.mu.RLock()
	defer a.mu.RUnlock()
	names := make([]string, 0, len(a.enrolled))
	for _, e := range a.enrolled {
		if e.Role == transport.RoleClient && e.Covers(model) {
			names = append(names, e.Name)
		}
	}
	return names
}

func (a *embedded) add(at int, e transport.Enrolment) (transport.Credentials, error) {
	if err := a.check(e); err != nil {
		return transport.Credentials{}, err
	}
	creds, err := a.issue(&e, "client_enrolled", "was enrolled")
	if err == nil {
		a.enrolled = slices.Insert(a.enrolled, at, e)
	}
	return creds, err
}

func (a *embedded) check(e transport.Enrolment) error {
	switch {
	case !transport.ValidName(e.Name):
		return fmt.Errorf("the name %.80q is not %s", e.Name, transport.NameRule)
	case compareName(e, admin.User) == 0 || compareName(e, broker.DaemonUser) == 0:
		return fmt.Errorf("the name %s is the daemon's own", e.Name)
	case !slices.Contains(transport.Roles, e.Role):
		return fmt.Errorf("the role %.32q is none of %v", e.Role, transport.Roles)
	}
	models := a.identity.Load().cfg.ModelNames()
	for _, model := range e.Models {
		if !slices.Contains(models, model) {
			return fmt.Errorf("there is no model %.64q; the daemon has %s", model, strings.Join(models, ", "))
		}
	}
	return nil
}

// issue gives e a new password, which works only once it is synced.
func (a *embedded) issue(e *transport.Enrolment, event, what string) (transport.Credentials, error) {
	creds := a.public()
	creds.User, creds.Password = e.Name, transport.NewPassword()
	if e.Role == transport.RoleEvaluator {
		creds.Role = e.Role
	}
	changed := *e
	changed.Hash = transport.HashPassword(creds.Password)
	if err := a.folder.SaveEnrolment(changed); err != nil {
		return transport.Credentials{}, err
	}
	*e = changed
	a.Broker.Enrol(changed)
	a.report(changed, event, what)
	return creds, nil
}

// revoke cuts the user off first, so that it is out even if the disk fails.
func (a *embedded) revoke(at int) error {
	e := a.enrolled[at]
	a.Revoke(e.Name)
	if err := a.folder.RemoveEnrolment(e.Name); err != nil {
		return fmt.Errorf("%s is cut off only until the daemon restarts, so revoke it again: %w", e.Name, err)
	}
	a.enrolled = slices.Delete(a.enrolled, at, at+1)
	a.report(e, "client_revoked", "was revoked")
	return nil
}

func (a *embedded) report(e transport.Enrolment, event, what string) {
	a.log.Info(e.Name+" "+what, logs.Event(event), zap.String("client", e.Name), zap.String("role", string(e.Role)))
}

func (a *embedded) list(from []transport.Enrolment) admin.ClientsPage {
	const pageSize = 2000
	page, connections := admin.ClientsPage{More: len(from) > pageSize}, a.Connections()
	for _, e := range from[:min(len(from), pageSize)] {
		page.Clients = append(page.Clients, admin.Enrolled{Name: e.Name, Role: e.Role, Models: e.Models, Connected: len(connections[e.Name]) > 0})
	}
	return page
}
