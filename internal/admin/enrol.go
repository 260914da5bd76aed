package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/transport"
)

// More actions on [transport.ClientsSubject].
const (
	Directions Action = "directions" // answered with credentials that have no user
	Changes    Action = "changes"    // answered with a [ChangesPage]
)

// MaxBatch is the most users of one change.
const MaxBatch = 100_000

// Operator says who sent a request.
type Operator struct {
	Account string `json:"account,omitzero"` // on the sender's machine, by its own word
	user    string
}

// LocalOperator is whoever runs this process, with the daemon's own credential.
func LocalOperator() Operator {
	return Operator{cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("USER"), fmt.Sprint("uid-", os.Getuid())), User}
}

// AskedBy enters the user to whom the answer goes.
func (o *Operator) AskedBy(user string) { o.user = user }

// Who returns the user and the account, as in "robustgd-admin (alice)".
func (o Operator) Who() string {
	if o.Account == "" {
		return o.user
	}
	return fmt.Sprintf("%s (%s)", o.user, strings.Trim(strconv.Quote(fmt.Sprintf("%.64s", o.Account)), `"`))
}

// Entry is one user of a change. A revocation needs only its name, and a rotation its hash too.
type Entry struct {
	transport.Enrolment
	Line int `json:"line,omitzero"` // of the file that it came from
}

// Batch places a request's users within a change that is too large for one message.
type Batch struct {
	ID     string `json:"id"`
	Offset int    `json:"offset"`
	Total  int    `json:"total"`
}

// ErrUndecided marks a failure after which a change may have been made all the same.
var ErrUndecided = errors.New("`robustgd alerts --since 1h` shows whether the change was made")

// Directions returns credentials without a name and a password. They have the role of a user that is enrolled as an evaluator.
func (c *Conn) Directions(ctx context.Context, name string) (transport.Credentials, error) {
	return c.Enrol(ctx, ClientsRequest{Action: Directions, Name: name})
}

// Change carries out [Add], [Rotate] or [Revoke] for all the users, or for none.
func (c *Conn) Change(ctx context.Context, action Action, users []Entry) error {
	r := ClientsRequest{Action: action, Operator: LocalOperator(), Batch: Batch{ID: rand.Text(), Total: len(users)}}
	for part := range slices.Chunk(users, 1000) {
		r.Users = part
		_, err := c.Enrol(ctx, r)
		r.Batch.Offset += len(part)
		if _, isRefusal := errors.AsType[refused](err); err != nil && !isRefusal && r.Batch.Offset == len(users) {
			return fmt.Errorf("%w; %w", err, ErrUndecided)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// ChangeNote is a change to the enrolments as the history shows it. Its keys are those of an [Alert].
type ChangeNote struct {
	Time    string   `json:"ts"`
	Level   string   `json:"level"`
	Event   string   `json:"event"`
	Message string   `json:"msg"`
	By      string   `json:"by"`
	Clients []string `json:"clients,omitempty"` // up to [alert.MaxNamed]; a larger change has several notes
}

// ChangesPage answers [Changes], oldest first.
type ChangesPage struct {
	Notes []ChangeNote `json:"notes"`
	More  bool         `json:"more"`
}

// Notes words the changes of a journal.
func Notes(j store.Enrolments) (notes []ChangeNote) {
	for _, c := range j {
		note := ChangeNote{Time: c.Time.UTC().Format(logs.TimeLayout), Level: "info", Event: c.Event, By: c.By}
		var names []string
		switch c.Event {
		case "backup_restored":
			note.Message = "a backup was restored"
			notes = append(notes, note)
		case "client_revoked":
			for _, id := range c.Ended {
				names = append(names, id.Name)
			}
		case "client_enrolled", "client_rotated":
			for _, g := range c.Granted {
				names = append(names, g.Name)
			}
		}
		for part := range slices.Chunk(names, alert.MaxNamed) {
			note.Clients, note.Message = part, strings.TrimPrefix(c.Event, "client_")+" "+strings.Join(part, ", ")
			notes = append(notes, note)
		}
	}
	return notes
}

// Changes returns the notes of every change to the enrolments.
func (c *Conn) Changes(ctx context.Context) (notes []ChangeNote, err error) {
	for page := (ChangesPage{More: true}); page.More && err == nil; notes = append(notes, page.Notes...) {
		page = ChangesPage{}
		_, err = c.call(ctx, transport.ClientsSubject, ClientsRequest{Action: Changes, Skip: len(notes)}, &page)
	}
	return notes, err
}

// AddSighting enters what one model knows of the user. at is zero if the time is unknown.
func (e *Enrolled) AddSighting(heard bool, at time.Time) {
	e.Heard = e.Heard || heard
	if !at.IsZero() && (e.LastSeen == nil || at.After(*e.LastSeen)) {
		e.LastSeen = &at
	}
}
