package doctor

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"waitscope/internal/app/config"
	"waitscope/scrape"
)

func TestQueueTimeNamesItsSourceAndTheFlag(t *testing.T) {
	const vllmFlag = `start vLLM with --otlp-traces-endpoint http://127\.0\.0\.1:`
	for name, test := range map[string]struct {
		kind     scrape.Kind
		settings config.Config
		noPage   bool
		seen     string // queue_times of a proxy before vLLM; empty if none runs
		want     string
	}{
		"no proxy": {kind: scrape.KindVLLM,
			want: `^ok estimated .*no request was seen.*` + vllmFlag + `4319, and waitscope with --otlp-listen 127\.0\.0\.1:4319$`},
		"a receiver on every interface": {kind: scrape.KindVLLM, settings: config.Config{OTLPListen: ":5000"},
			want: `^ok from the server's spans, if .*` + vllmFlag + `5000$`},
		"no estimates": {kind: scrape.KindVLLM, settings: config.Config{NoQueueEstimates: true}, want: `^warn unknown with`},
		"no page": {kind: scrape.KindSGLang, noPage: true,
			want: `^warn unknown without .*SGLang with --enable-trace --otlp-traces-endpoint 127`},
		"an idle proxy": {kind: scrape.KindVLLM, seen: `{"source":"none"}`, want: `^ok estimated .*no request was seen`},
		"another server's proxy": {kind: scrape.KindSGLang, seen: `{"source":"reply","reply":9}`,
			want: `^ok estimated .*no request was seen`},
		"all stated": {kind: scrape.KindVLLM, seen: `{"source":"reply","reply":9}`,
			want: `^ok stated in replies \(the last requests: 9 stated, .* 0 unknown\)$`},
		"some stated": {kind: scrape.KindVLLM, seen: `{"source":"reply","reply":9,"estimated":4}`,
			want: `^ok stated .*4 estimated.*` + vllmFlag},
		"spans, and clients that left": {kind: scrape.KindVLLM,
			seen: `{"source":"spans","spans":9,"estimated":1,"span_receiver":"127.0.0.1:6000","spans_received":9}`,
			want: `^ok from the server's spans \(.*\)$`},
		"spans that do not come": {kind: scrape.KindVLLM,
			seen: `{"source":"estimate","estimated":9,"span_receiver":"127.0.0.1:6000"}`,
			want: `^warn estimated .*no span has come.*` + vllmFlag + `6000$`},
		"no source": {kind: scrape.KindVLLM, seen: `{"source":"none","unknown":9}`, want: `^warn unknown .*` + vllmFlag},
		"llama.cpp": {kind: scrape.KindLlamaCpp, want: `^ok derived`},
		"Ollama":    {kind: scrape.KindOllama, want: `^ok derived.*--server-slots`},
		"any other": {kind: scrape.KindGeneric, want: `^warn unknown.*--max-concurrent`},
	} {
		t.Run(name, func(t *testing.T) {
			admin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if test.seen == "" || r.URL.Path != "/api/status" {
					http.NotFound(w, r)
					return
				}
				fmt.Fprintf(w, `{"server":"vllm","model_loaded":true,"queue_times":%s}`, test.seen)
			}))
			defer admin.Close()
			test.settings.AdminListen = admin.Listener.Addr().String()
			snapshot := &scrape.Snapshot{Kind: test.kind, Up: new(true), ScrapeUp: new(!test.noPage)}
			finding := checkQueueTime(t.Context(), test.settings, "", snapshot)
			if got := string(finding.Result) + " " + finding.Detail; !regexp.MustCompile(test.want).MatchString(got) {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}
