package admin

import (
	"net/http"

	"waitscope/internal/alert"
)

func (s *server) alerts() alert.Status {
	if s.Alerts == nil {
		return alert.Status{Objectives: []alert.ObjectiveStatus{}, Webhooks: []alert.WebhookStatus{}}
	}
	return s.Alerts()
}

func (s *server) objectives(w http.ResponseWriter, _ *http.Request) { s.writeJSON(w, s.alerts()) }
