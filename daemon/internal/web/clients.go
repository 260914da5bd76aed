package web

import (
	"net/http"
	"slices"

	"github.com/robustgd/robustgd/daemon/internal/model"
)

// findClients answers the page's searches. Each visits every client, so a model does one at a time.
func (s *Server) findClients(w http.ResponseWriter, r *http.Request) {
	form, models := r.URL.Query(), s.visible(r)
	i := slices.IndexFunc(models, func(m *watched) bool { return m.Name() == form.Get("model") })
	if i < 0 {
		http.Error(w, "the daemon runs no such model, or the credential does not cover it", http.StatusNotFound)
		return
	}
	m := models[i]
	select {
	case m.searching <- struct{}{}:
	case <-r.Context().Done():
		return
	}
	listing, err := m.List(model.Query{
		Text: form.Get("text"), Only: model.Standing(form.Get("only")),
		After: model.Place{Standing: model.Standing(form.Get("standing")), Name: form.Get("name")},
	})
	<-m.searching
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	writeJSON(w, listing)
}
