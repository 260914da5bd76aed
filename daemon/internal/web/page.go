package web

import (
	"embed"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/robustgd/alert"
)

const (
	recentAlerts = 30
	// panelGoodFor keeps many open pages from costing the loop more than one, as a status visits every known client.
	panelGoodFor = 500 * time.Millisecond
)

//go:embed page
var embedded embed.FS

func pageFiles() http.Handler {
	files, _ := fs.Sub(embedded, "page") // the name is valid
	return http.FileServerFS(files)
}

// panel is all that the page shows of one model.
type panel struct {
	Status admin.Status  `json:"status"`
	Order  []string      `json:"order"` // of the status's clients, from the one that most needs a look
	Active []activeAlert `json:"active"`
	Series runner.Series `json:"series"`

	Alerts      []jsontext.Value `json:"alerts"` // oldest first
	AlertsError string           `json:"alerts_error,omitzero"`
}

type activeAlert struct {
	Event alert.Event `json:"event"`
	Level string      `json:"level"`
	Count int         `json:"count"`
}

// panels returns a function that makes m's panel. It reads the alert history only when there is a new alert.
func panels(m Model) func() (panel, error) {
	var alerts []jsontext.Value
	var lastAlert uint64
	return func() (panel, error) {
		gauges, gaugesErr := m.Gauges()
		status, statusErr := m.Status()
		series, seriesErr := m.Series()
		p := panel{Status: status, Order: status.ClientOrder(), Series: series}
		for _, event := range slices.Sorted(maps.Keys(gauges.Active)) {
			if count := gauges.Active[event]; count > 0 {
				p.Active = append(p.Active, activeAlert{event, event.Level(), count})
			}
		}
		if gauges.LastAlert != lastAlert {
			var err error
			if alerts, err = latestAlerts(m); err == nil {
				lastAlert = gauges.LastAlert
			} else {
				p.AlertsError = err.Error()
			}
		}
		p.Alerts = alerts
		return p, errors.Join(gaugesErr, statusErr, seriesErr)
	}
}

func latestAlerts(m Model) (latest []jsontext.Value, err error) {
	all, err := m.Alerts()
	for _, a := range all[max(0, len(all)-recentAlerts):] {
		latest = append(latest, slices.Clone(a.JSON)) // or it would keep the whole file in memory
	}
	return latest, err
}

// pageData is the page's own business. Programs should use the status subject or the metrics.
func (s *Server) pageData(w http.ResponseWriter, r *http.Request) {
	type model struct {
		Name        string  `json:"name"`
		BusySeconds float64 `json:"busy_seconds"`
		Panel       *panel  `json:"panel"`
	}
	data := struct {
		Version string  `json:"version"`
		LinkUp  bool    `json:"link_up"`
		Models  []model `json:"models"`
	}{Version: s.options.Version, LinkUp: s.options.Daemon.Link().Up}
	for _, r := range read(r.Context(), s.visible(r), (*watched).latestPanel) {
		data.Models = append(data.Models, model{r.model, r.waiting.Seconds(), r.value})
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(jsonx.Marshal(data)) // the page has gone, or asks again
}
