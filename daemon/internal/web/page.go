package web

import (
	"embed"
	"errors"
	"io/fs"
	"net/http"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/jsonx"
)

// panelGoodFor keeps many open pages from costing the loop more than one, as a status visits every known client.
const panelGoodFor = 500 * time.Millisecond

//go:embed page
var embedded embed.FS

func pageFiles() http.Handler {
	files, _ := fs.Sub(embedded, "page") // the name is valid
	return http.FileServerFS(files)
}

// panel is all that the page shows of one model.
type panel struct {
	problems []problem
	details  *details
}

// details are sent only for the model that the page has open.
type details struct {
	Status    admin.Status     `json:"status"`
	SinceStep float64          `json:"since_step"` // in seconds
	Stepped   bool             `json:"stepped"`    // or else SinceStep counts from the daemon's start
	Listing   model.Listing    `json:"listing"`
	History   []experiment.Row `json:"history"`

	Alerts      []admin.Alert `json:"alerts"` // newest first
	AlertsError string        `json:"alerts_error,omitzero"`
}

// panels returns a function that makes m's panel.
func panels(m Model) func() (panel, error) {
	var log alertLog
	return func() (panel, error) {
		gauges, gaugesErr := m.Gauges()
		status, statusErr := m.Status()
		listing, listingErr := m.List(model.Query{})
		history, historyErr := m.Rows()
		d := &details{Status: status, SinceStep: gauges.SinceStep.Seconds(), Stepped: gauges.Rounds > 0, Listing: listing, History: history}
		if err := log.update(m, gauges.LastAlert); err != nil {
			d.AlertsError = err.Error()
		}
		d.Alerts, d.Status.Clients = log.recent, nil // the listing has the clients
		return panel{problems(gauges.Active, &log, status, listing.Groups), d}, errors.Join(gaugesErr, statusErr, listingErr, historyErr)
	}
}

// pageData is the page's own business. Programs should use the status subject or the metrics.
func (s *Server) pageData(w http.ResponseWriter, r *http.Request) {
	type entry struct {
		Name        string    `json:"name"`
		BusySeconds float64   `json:"busy_seconds"`
		Problems    []problem `json:"problems"`
		Details     *details  `json:"details"`
	}
	var models []entry
	open := r.URL.Query().Get("model")
	for _, reading := range read(r.Context(), s.visible(r), (*watched).latestPanel) {
		e := entry{Name: reading.model, BusySeconds: reading.waiting.Seconds()}
		if p := reading.value; p != nil {
			if e.Problems = p.problems; open == "" || open == e.Name {
				e.Details = p.details
			}
		}
		models = append(models, e)
	}
	writeJSON(w, struct {
		Version  string    `json:"version"`
		Now      time.Time `json:"now"` // for the ages of things, as the browser's clock may differ
		LinkUp   bool      `json:"link_up"`
		Entrance Entrance  `json:"entrance"`
		Models   []entry   `json:"models"`
	}{s.options.Version, time.Now(), s.options.Daemon.Link().Up, s.options.Daemon.Entrance(), models})
}

func writeJSON(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(jsonx.Marshal(v)) // the page has gone, or asks again
}
