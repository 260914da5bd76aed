package httpapi

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// request is one exchange with a client.
type request struct {
	api     *api
	w       http.ResponseWriter
	r       *http.Request
	control *http.ResponseController
	query   url.Values
	kind    transport.Kind

	user, password string
	subject        string // that stands for the request
	changes        uint64 // of the users, when it was authorised
	key            clientKey
	client         *client
	runner         *runner.Runner
}

func newRequest(a *api, w http.ResponseWriter, r *http.Request, kind transport.Kind) *request {
	q := &request{api: a, w: w, r: r, control: http.NewResponseController(w), query: r.URL.Query(), kind: kind}
	q.user, q.password, _ = r.BasicAuth()
	q.key = clientKey{r.PathValue("model"), cmp.Or(q.query.Get("client"), q.user)}
	if user, _ := a.Users.User(q.user); kind == transport.Get && user.Role == transport.RoleEvaluator {
		q.kind = transport.Model
	}
	w.Header().Set("Cache-Control", "no-store")
	return q
}

// authorise answers the request itself unless it may go on.
func (q *request) authorise() bool {
	named := transport.ValidName(q.key.model) && (transport.ValidName(q.key.name) || q.key.name == "" && q.kind != transport.Grad && q.kind != transport.Cohort)
	subject := q.kind.ClientSubject("-", "-") // which is enough to try the password
	if named {
		subject = q.kind.ClientSubject(q.key.model, cmp.Or(q.key.name, "-"))
	}
	q.subject, q.changes = subject, q.api.Users.Changes()
	switch err := q.api.Users.Authorise(q.user, q.password, subject); {
	case errors.Is(err, ErrLogin):
		if q.user != "" { // the name stays out of the log, since people type passwords there
			q.api.Log.Warn("an HTTP request had a wrong user or password", logs.Event("http_refused"), zap.String("from", q.r.RemoteAddr))
		}
		q.w.Header().Set("WWW-Authenticate", `Basic realm="robustgd", charset="UTF-8"`)
		q.writeJSON(http.StatusUnauthorized, transport.Refuse(0, refusal.From(err)))
	case !named:
		q.refuse(refusal.New(refusal.Malformed, "model and client names are %s; the client's is the user, or else ?client=NAME", transport.NameRule))
	case errors.Is(err, ErrForbidden):
		q.drain()
		q.writeJSON(http.StatusForbidden, transport.Refuse(0, refusal.From(err)))
	case err != nil:
		q.refuse(refusal.New(refusal.Busy, "%v; try again", err))
	default:
		return true
	}
	return false
}

// stillAuthorised is authorise after a wait, during which the credential may have been revoked.
func (q *request) stillAuthorised() bool { return q.api.Users.Changes() == q.changes || q.authorise() }

// replies is a [model.Sender] with room for one.
type replies chan model.Reply

func (c replies) Send(reply model.Reply) { c <- reply }

// ask passes a message to the model, and waits for the reply, which may be after a step.
func (q *request) ask(msg model.Message) model.Reply {
	replied := make(replies, 1)
	msg.Client, msg.From, msg.Frame.Ack = q.key.name, replied, true
	msg.Observer = q.kind != transport.Grad && (q.key.name == "" || q.api.Users.Observes(q.key.name))
	if q.kind == transport.Model {
		msg.Kind, msg.Observer = q.kind, true
	}
	q.runner.Handle(msg)
	select {
	case reply := <-replied:
		return reply
	case <-q.runner.Stopped():
		return model.Reply{Answer: transport.Refuse(q.runner.Round(), refusal.New(refusal.Busy, "%v; try again", runner.ErrStopped))}
	}
}

func (q *request) info() {
	reply := q.ask(model.Message{Kind: transport.Info})
	if reply.Info == nil {
		q.answer(reply.Answer)
		return
	}
	q.writeJSON(http.StatusOK, reply.Info)
}

// refuse answers with a refusal that is not the model's.
func (q *request) refuse(why *refusal.Error) {
	var round uint64
	if q.runner != nil {
		round = q.runner.Round()
	}
	q.answer(transport.Refuse(round, why))
}

func (q *request) answer(a transport.Answer) {
	status := http.StatusConflict
	switch a.Code {
	case "":
		status = http.StatusOK
	case refusal.Malformed, refusal.WrongSize, refusal.NonFinite, refusal.Checksum:
		status = http.StatusBadRequest
	case refusal.UnknownModel:
		status = http.StatusNotFound
	case refusal.TooLarge:
		status = http.StatusRequestEntityTooLarge
	case refusal.Busy, refusal.Paused:
		status = http.StatusServiceUnavailable
		q.w.Header().Set("Retry-After", "1")
	default:
	}
	q.writeJSON(status, a)
}

func (q *request) writeJSON(status int, v any) {
	data := append(jsonx.Marshal(v), '\n')
	q.describe("application/json", len(data))
	q.allowWriting()
	q.w.WriteHeader(status)
	_, _ = q.w.Write(data) // the client has gone, or asks again
}

func (q *request) describe(contentType string, length int) {
	q.w.Header().Set("Content-Type", contentType)
	q.w.Header().Set("Content-Length", strconv.Itoa(length))
}

// allowWriting gives the next write its time. A deadline fails only on a closed connection, as the write then does.
func (q *request) allowWriting() { _ = q.control.SetWriteDeadline(time.Now().Add(stallLimit)) }
