package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/runner"
)

// slowLoop answers one question for each value that it is sent, as its number of steps.
type slowLoop struct {
	Model
	name      string
	steps     chan uint64
	questions atomic.Int32
}

func (l *slowLoop) Name() string { return l.name }

func (l *slowLoop) Gauges() (g runner.Gauges, _ error) {
	l.questions.Add(1)
	g.Applied = <-l.steps
	return g, nil
}

type linked struct{ Daemon }

func (linked) Link() Link { return Link{Up: true} }

func TestALongStepHoldsNoRequestUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, quick := &slowLoop{name: "slow", steps: make(chan uint64, 2)}, &slowLoop{name: "quick", steps: make(chan uint64)}
		close(quick.steps)
		defer close(slow.steps)
		handler := newServer(Options{Daemon: linked{}, Models: func() []Model { return []Model{slow, quick} }}).handler()
		expect := func(path string, status int, texts ...string) {
			t.Helper()
			began, w := time.Now(), httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil))
			if took := time.Since(began); w.Code != status || took >= time.Second {
				t.Errorf("%s: got %d after %v, want %d", path, w.Code, took, status)
			}
			for _, text := range texts {
				if !strings.Contains(w.Body.String(), text+"\n") {
					t.Errorf("%s lacks %s:\n%s", path, text, w.Body)
				}
			}
		}

		expect("/metrics", http.StatusOK, `loop_busy_seconds{model="slow"} 0.75`, `steps_total{model="quick"} 0`)
		slow.steps <- 7
		synctest.Wait()
		expect("/metrics", http.StatusOK, `steps_total{model="slow"} 7`, `loop_busy_seconds{model="slow"} 0.75`, `loop_busy_seconds{model="quick"} 0`)
		expect("/healthz", http.StatusOK, "ok")
		time.Sleep(stuckAfter)
		expect("/healthz", http.StatusServiceUnavailable, "has not come round for 2m2s")
		if n := slow.questions.Load(); n != 2 {
			t.Errorf("the loop was asked %d times, want 2", n)
		}

		slow.steps <- 8
		slow.steps <- 8
		synctest.Wait()
		expect("/metrics", http.StatusOK, `steps_total{model="slow"} 8`, `loop_busy_seconds{model="slow"} 0`)
		expect("/healthz", http.StatusOK, "ok")
	})
}
