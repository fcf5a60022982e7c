package main

import "testing"

func TestAVLLMWithoutStatsIsToldItsOwnFlag(t *testing.T) {
	t.Setenv("WAITSCOPE_DATA_DIR", t.TempDir())
	server := inspectServer(t, "", nil, map[string]func() string{
		"/v1/models": inspectText(`{"data":[{"id":"tiny","owned_by":"vllm"}]}`),
		"/metrics":   inspectText("http_requests_total 1\n"),
	})
	noProxy := inspectServer(t, "", nil, nil)
	inspectRun(t, "sample --base "+server, 1, `missing metrics.*without --disable-log-stats`)
	inspectRun(t, "doctor --upstream "+server+" --admin-listen "+noProxy, 0,
		`warn +metrics .*without --disable-log-stats`, `warn +queue time +unknown without`)
}
