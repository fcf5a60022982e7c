package batching_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"waitscope/e2e/internal/rig"
)

func TestDJL(t *testing.T) { useDJL(t, rig.StartDJL(t, rig.BatchOptions{Batch: batchSize}).Server) }

// No registry has DJL Serving, so this is all that CI can run of it.
func TestDJLsRecordedReplies(t *testing.T) { useDJL(t, replayDJL(t)) }

// useDJL leaves the clients' streams out: DJL streams a chat as JSON Lines, and they read only SSE.
func useDJL(t *testing.T, server *rig.Server) {
	p := startProxy(t, server)
	useClients(t, p, "djl", []string{"chat"})
	stream := rig.Post(t, p.URL+"/v1/chat/completions", rig.ClientKey,
		`{"messages":[{"role":"user","content":"w20"}],"max_tokens":3,"stream":true}`)
	checkRecord(t, p.Record(stream.ID()), `outcome="ok" stream=true output_tokens=3 finish_reason="length"`)

	check(t, rig.Run(t, p.Subcommand("doctor")), 0, `ok +server +djl \d`, `ok +metrics`, `ok +exposure`, `queue time`)
	inspect(t, p, server, "djl", `^01 \| active=\S+ \| waiting=\S+ \| generated_total=\S+\n02 `)
	for _, base := range []string{server.URL, p.URL} {
		result := rig.Output(t, p.Subcommand("bench", "--json", "--base", base, "--count", "4", "--max-tokens", "3"))
		checkJSON(t, result, `setup.server="djl" levels.0.ok=4 levels.0.output_tokens=12`)
	}
}

// replayDJL answers with the unit tests' recordings of DJL Serving, whatever the prompt.
func replayDJL(t *testing.T) *rig.Server {
	read := func(path string) string {
		text, err := os.ReadFile(filepath.Join(rig.Root(t), path))
		rig.Must(t, err)
		return strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	routes := http.NewServeMux()
	for route, file := range map[string]string{"/ping": "ping.json", "/server/metrics": "metrics.prom"} {
		page := read("scrape/testdata/djl/" + file)
		routes.HandleFunc("GET "+route, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) })
	}
	_, whole, _ := strings.Cut(read("internal/measure/dialect/testdata/djl/chat.http"), "\n\n")
	_, stream, _ := strings.Cut(read("internal/measure/dialect/testdata/djl/chat-stream.http"), "\n\n")
	routes.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		contentType, reply := "application/json", whole
		if gjson.GetBytes(request, "stream").Bool() {
			contentType, reply = "application/jsonlines", stream
		}
		w.Header().Set("Content-Type", contentType)
		_, _ = io.WriteString(w, reply)
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return &rig.Server{URL: server.URL}
}
