package daemontest

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

// How a [Hook] answers.
const (
	Working = iota
	Failing
	Hanging
)

// Hook is a Slack-style web hook on loopback.
type Hook struct {
	*httptest.Server
	t    testing.TB
	mode atomic.Int32

	mu   sync.Mutex
	ids  []uint64
	text string
}

// NewHook returns a working hook, which lasts as long as the test.
func NewHook(t testing.TB) *Hook {
	h := &Hook{t: t}
	h.Server = httptest.NewServer(http.HandlerFunc(h.take))
	t.Cleanup(func() { h.Set(Failing); h.Close() })
	return h
}

func (h *Hook) take(w http.ResponseWriter, r *http.Request) {
	var body struct {
		ID          uint64 `json:"alert_id"`
		Text        string `json:"text"`
		Attachments []struct {
			Text string `json:"text"`
		} `json:"attachments"`
	}
	err := json.UnmarshalRead(r.Body, &body)
	for h.mode.Load() == Hanging {
		time.Sleep(5 * time.Millisecond)
	}
	if err != nil || r.Method != http.MethodPost || h.mode.Load() == Failing {
		http.Error(w, "cannot serve "+r.URL.Path, http.StatusServiceUnavailable)
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ids, h.text = append(h.ids, body.ID), h.text+body.Text
	for _, a := range body.Attachments {
		h.text += a.Text
	}
}

// Set changes how the hook answers.
func (h *Hook) Set(mode int32) { h.mode.Store(mode) }

// Await waits for an alert, and returns the ids that the hook has taken, less those that came twice in a row.
func (h *Hook) Await(id uint64) (ids []uint64) {
	h.t.Helper()
	Eventually(h.t, "the hook has the alert", func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		ids = slices.Compact(slices.Clone(h.ids))
		return slices.Contains(ids, id)
	})
	return ids
}

// Text returns all that a reader of the channel would see.
func (h *Hook) Text() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.text
}
