package notify

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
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
	t.Parallel()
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

func TestAnAlertThatIsRejectedInBothFormsIsGivenUpOnlyForALaterOne(t *testing.T) {
	t.Parallel()
	taken := make(chan string, 10)
	hook, _ := listen(t, func(w http.ResponseWriter, body string) {
		if strings.Contains(body, "poison") {
			w.WriteHeader(http.StatusBadRequest)
		} else {
			taken <- body
		}
	})
	deliver(t, hook, "poison", "poison too", "third", "fourth")
	if before := await(t, taken, "third"); before != "" {
		t.Errorf("first came %s", before)
	}
	if before := await(t, taken, "fourth"); before != "" {
		t.Errorf("before the fourth came %s", before)
	}
}

func TestAHookThatRejectsEverythingLosesNothing(t *testing.T) {
	t.Parallel()
	var fixed atomic.Bool
	taken := make(chan string, 10)
	hook, bodies := listen(t, func(w http.ResponseWriter, body string) {
		if fixed.Load() {
			taken <- body
		} else {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	q := deliver(t, hook, "first", "second")
	await(t, bodies, "second")
	await(t, bodies, "second") // in brief
	if q.Owed(0) != 2 || !strings.Contains(fmt.Sprint(q.Failure()), "400") {
		t.Errorf("%d wait, and the failure is %v", q.Owed(0), q.Failure())
	}
	fixed.Store(true)
	if before := await(t, taken, "second"); !strings.Contains(before, "first") {
		t.Errorf("before the second alert came %s", before)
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
