package notify

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// listen returns a hook that answers as told, and passes on each body that it gets.
func listen(t *testing.T, answer func(w http.ResponseWriter, body string)) (config.Notify, <-chan string) {
	bodies := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		answer(w, string(body))
		bodies <- string(body)
	}))
	t.Cleanup(server.Close)
	return config.Notify{URL: server.URL}, bodies
}

func deliver(t *testing.T, hook config.Notify, messages ...string) *Queue {
	q := &Queue{}
	q.Configure(hook)
	for i, message := range messages {
		a := admin.Alert{ID: uint64(i + 1), Model: "m", Alert: alert.Alert{Event: alert.ClientsSilent, Message: message}}
		q.Add([]store.Alert{{ID: a.ID, JSON: jsonx.Marshal(a)}})
	}
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	go q.Run(ctx, func() bool { return true }, zap.NewNop())
	return q
}

func await(t *testing.T, bodies <-chan string, want string) (before string) {
	t.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case body := <-bodies:
			if strings.Contains(body, want) {
				return before
			}
			before = body
		case <-timeout:
			t.Fatalf("the hook never got %q", want)
		}
	}
}

func TestAnAlertThatTheHookRejectsGoesInBriefAndBlocksNoOthers(t *testing.T) {
	hook, bodies := listen(t, func(w http.ResponseWriter, body string) {
		if len(body) > 1000 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	})
	deliver(t, hook, strings.Repeat("long ", 400), "second")
	if first := await(t, bodies, "second"); !strings.Contains(first, `"alert_id":1`) || !strings.Contains(first, "clients_silent") || len(first) > 1000 {
		t.Errorf("before the second alert came %s", first)
	}
}

func TestANewHookNeedNotWaitAsTheOldOneAsked(t *testing.T) {
	old, refused := listen(t, func(w http.ResponseWriter, _ string) {
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	next, taken := listen(t, func(http.ResponseWriter, string) {})
	q := deliver(t, old, "first")
	await(t, refused, "first")
	q.Configure(next)
	await(t, taken, "first")
}
