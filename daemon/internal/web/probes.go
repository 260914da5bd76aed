package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// probe answers anyone, so its causes name no model.
func probe(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := check(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

func (s *Server) health(ctx context.Context) error {
	for _, r := range read(ctx, s.models(), (*watched).latestGauges) {
		if r.waiting > stuckAfter {
			return fmt.Errorf("a model's loop has not come round for %s", r.waiting.Round(time.Second))
		}
	}
	return nil
}

func (s *Server) readiness(context.Context) error {
	if link := s.options.Daemon.Link(); link.Denied != nil {
		return link.Denied
	} else if !link.Up {
		return errors.New("there is no connection to the NATS server")
	}
	for _, m := range s.models() {
		if !m.CanSave() {
			return errors.New("a model's state cannot be written")
		}
	}
	return nil
}
