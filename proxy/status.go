package proxy

import (
	"encoding/json"
	"net/http"
	"strings"

	"waitscope/internal/admit/access"
)

// statusRow is the one route of the client address that is not the server's. The config's rows do not apply to it.
var statusRow = access.Row{Method: http.MethodGet, Pattern: "/waitscope/status", Role: access.Client}

func (p *policy) findRow(method, path string) access.Row {
	reads := method == http.MethodGet || method == http.MethodHead
	if p.Status != nil && reads && strings.TrimSuffix(path, "/") == statusRow.Pattern {
		return statusRow
	}
	return p.table.Find(method, path)
}

func (x *exchange) asksForStatus() bool {
	return x.policy.Status != nil && x.row.Pattern == statusRow.Pattern
}

func (x *exchange) answerJSON(value any) *failure {
	body, err := json.Marshal(value)
	if err != nil {
		return failedInside
	}
	header := x.client.w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	return x.client.answer(http.StatusOK, append(body, '\n'))
}
