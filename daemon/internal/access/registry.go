package access

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

// registry is the enrolments of a state folder, and the rules for changing them.
type registry struct {
	folder store.Folder
	live   []store.Grant // in the order of compareName
}

func openRegistry(folder store.Folder) (*registry, error) {
	journal, err := folder.Enrolments()
	r := &registry{folder: folder}
	r.apply(store.Change{Granted: journal.Live()})
	return r, err
}

// compareName ignores case: names that differ only in it mislead an operator, and share a file on some disks.
func compareName(g store.Grant, name string) int {
	return strings.Compare(strings.ToLower(g.Name), strings.ToLower(name))
}

func (r *registry) find(name string) (at int, taken bool) {
	return slices.BinarySearchFunc(r.live, name, compareName)
}

// roleOf returns what a user's credentials say of its role, which is nothing unless it is an evaluator.
func (r *registry) roleOf(name string) transport.Role {
	if at, taken := r.find(name); taken && r.live[at].Role == transport.RoleEvaluator {
		return transport.RoleEvaluator
	}
	return ""
}

var events = map[admin.Action]string{admin.Add: "client_enrolled", admin.Rotate: "client_rotated", admin.Revoke: "client_revoked"}

// plan returns the change that an action makes, or the first mistake. models are the daemon's.
func (r *registry) plan(action admin.Action, users []admin.Entry, by string, models []string) (store.Change, error) {
	c := store.Change{Event: events[action], Time: time.Now(), By: by}
	if c.Event == "" {
		return c, fmt.Errorf("there is no action %.32q", action)
	}
	id, seen := rand.Text()[:16], map[string]bool{}
	for _, u := range users {
		was, err := r.check(action, u.Enrolment, models)
		if name := strings.ToLower(u.Name); err == nil && seen[name] {
			err = fmt.Errorf("%s is named twice", u.Name)
		} else {
			seen[name] = true
		}
		if err != nil && u.Line > 0 {
			return c, fmt.Errorf("line %d: %w", u.Line, err)
		} else if err != nil {
			return c, err
		}
		if action != admin.Add {
			c.Ended, u.Role, u.Models = append(c.Ended, was.Key()), was.Role, was.Models
		}
		if action != admin.Revoke {
			c.Granted = append(c.Granted, store.Grant{Enrolment: u.Enrolment, ID: id})
		}
	}
	return c, nil
}

// check returns the grant that an action on a user would end.
func (r *registry) check(action admin.Action, e transport.Enrolment, models []string) (was store.Grant, err error) {
	at, taken := r.find(e.Name)
	switch {
	case action != admin.Revoke && len(e.Hash) != 2*sha256.Size:
		return was, errors.New("a password's SHA-256 is missing")
	case action == admin.Add && taken:
		return was, fmt.Errorf("%s is enrolled already; `robustgd client rotate %[1]s` gives it a new password", r.live[at].Name)
	case action == admin.Add:
		return was, checkNew(e, models)
	case !taken || r.live[at].Name != e.Name:
		return was, fmt.Errorf("%.64q is not enrolled; see `robustgd client list`", e.Name)
	}
	return r.live[at], nil
}

func checkNew(e transport.Enrolment, models []string) error {
	switch {
	case !transport.ValidName(e.Name):
		return fmt.Errorf("the name %.80q is not %s", e.Name, transport.NameRule)
	case strings.EqualFold(e.Name, admin.User) || strings.EqualFold(e.Name, broker.DaemonUser):
		return fmt.Errorf("the name %s is the daemon's own", e.Name)
	case !slices.Contains(transport.Roles, e.Role):
		return fmt.Errorf("the role %.32q is none of %v", e.Role, transport.Roles)
	}
	for _, model := range e.Models {
		if !slices.Contains(models, model) {
			return fmt.Errorf("there is no model %.64q; the daemon has %s", model, strings.Join(models, ", "))
		}
	}
	return nil
}

// commit returns once a change is synced.
func (r *registry) commit(c store.Change) error {
	err := r.folder.Record(c)
	if err == nil {
		r.apply(c)
	}
	return err
}

func (r *registry) apply(c store.Change) {
	ended := map[store.GrantID]bool{}
	for _, id := range c.Ended {
		ended[id] = true
	}
	r.live = append(slices.DeleteFunc(r.live, func(g store.Grant) bool { return ended[g.Key()] }), c.Granted...)
	slices.SortFunc(r.live, func(a, b store.Grant) int { return compareName(a, b.Name) })
}
