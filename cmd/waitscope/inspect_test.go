package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
)

// inspectServer answers the routes given, and 404 on the rest. With a key, it wants it on every route given.
func inspectServer(t *testing.T, key string, header map[string]string, routes map[string]func() string) string {
	for _, variable := range []string{
		"LOCAL_MODEL_API_KEY", "LLAMACPP_API_KEY", "LLAMACPP_URL", "WAITSCOPE_API_KEY", "WAITSCOPE_ADMIN_KEY", "WAITSCOPE_UPSTREAM_KEY",
		"OTEL_EXPORTER_OTLP_ENDPOINT",
	} {
		t.Setenv(variable, "")
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range header {
			w.Header().Set(name, value)
		}
		switch route := routes[r.URL.Path]; {
		case route == nil:
			w.WriteHeader(http.StatusNotFound)
		case key != "" && r.Header.Get("Authorization") != "Bearer "+key:
			w.WriteHeader(http.StatusUnauthorized)
		default:
			io.WriteString(w, route())
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func inspectText(text string) func() string { return func() string { return text } }

// inspectLlama's count of tokens takes the given values in turn, and stays at the last.
func inspectLlama(tokens ...int) map[string]func() string {
	var scrapes atomic.Int64
	return map[string]func() string{
		"/props": inspectText(`{"total_slots":1,"model_alias":"tiny","default_generation_settings":{"n_ctx":512}}`),
		"/slots": inspectText(`[{"id":0,"n_ctx":512,"is_processing":true,"prompt":"private","next_token":[{"n_decoded":7}]}]`),
		"/metrics": func() string {
			return fmt.Sprintf("llamacpp:requests_processing 1\nllamacpp:requests_deferred 2\nllamacpp:tokens_predicted_total %g\n",
				float64(tokens[min(int(scrapes.Add(1)), len(tokens))-1]))
		},
	}
}

// inspectRun checks the exit status, and that each pattern matches stdout followed by stderr.
func inspectRun(t *testing.T, line string, wantCode int, patterns ...string) (stdout string) {
	t.Helper()
	var out, errs strings.Builder
	if code := run(t.Context(), strings.Fields(line), &out, &errs); code != wantCode {
		t.Errorf("%s: exit status %d\n%s%s", line, code, &out, &errs)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(out.String() + errs.String()) {
			t.Errorf("%s: nothing matches %s in\n%s%s", line, pattern, &out, &errs)
		}
	}
	return out.String()
}

func TestSamplePrintsExactLinesAndStartsAgainAtAReset(t *testing.T) {
	base := inspectServer(t, "k", nil, inspectLlama(1234570, 1234600, 5, 25))
	t.Setenv("LOCAL_MODEL_API_KEY", "k\n")
	got := inspectRun(t, "sample --samples 4 --interval 1ms --base "+base+"/v1/", 0,
		`reset, so a new interval starts at sample 03; before that, 30 tokens`, `\n20 tokens generated in .* tokens/s\n$`)
	want := "01 | active=1 | waiting=2 | generated_total=1234570\n02 | active=1 | waiting=2 | generated_total=1234600\n" +
		"03 | active=1 | waiting=2 | generated_total=5\n04 | active=1 | waiting=2 | generated_total=25\n"
	if got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestSampleFailures(t *testing.T) {
	sample := func(key string, routes map[string]func() string) string {
		return "sample --samples 1 --base " + inspectServer(t, key, nil, routes)
	}
	inspectRun(t, sample("k", inspectLlama(0)), 1, `^waitscope: HTTP 401.*LOCAL_MODEL_API_KEY.*--metrics`)
	inspectRun(t, sample("", nil), 1, `^waitscope: HTTP 404.*--metrics.*LOCAL_MODEL_API_KEY`)
	inspectRun(t, sample("", map[string]func() string{"/metrics": inspectText("llamacpp:requests_processing 0")}), 1,
		`^waitscope: missing metrics: llamacpp:requests_deferred, llamacpp:tokens_predicted_total`)
	unknown := sample("", map[string]func() string{"/metrics": inspectText("jobs 4")})
	inspectRun(t, unknown, 1, `--running-metric`)
	inspectRun(t, unknown+" --running-metric jobs", 0, `^01 \| active=4 \| waiting=- \| generated_total=-\n`)
	inspectRun(t, unknown+" --samples 0", exitUsage, `at least 1`)
	inspectRun(t, unknown+" --interval 0s", exitUsage, `at least 1ms`)
	t.Setenv("LOCAL_MODEL_API_KEY", "two\nlines")
	inspectRun(t, unknown, 1, `^waitscope: the key holds a line break`)
}

func TestSamplePrintsADashForWhatAServerLacks(t *testing.T) {
	ollama := inspectServer(t, "", nil, map[string]func() string{"/api/ps": inspectText(`{"models":[]}`)})
	inspectRun(t, "sample --samples 1 --base "+ollama, 0, `^01 \| active=- \| waiting=- \| generated_total=-\n`, `admin address`, `unknown`)
	fresh := inspectServer(t, "", nil, map[string]func() string{"/metrics": inspectText("sglang:num_running_reqs 0\nsglang:num_queue_reqs 0")})
	inspectRun(t, "sample --samples 1 --base "+fresh, 0, `^01 \| active=0 \| waiting=0 \| generated_total=-\n`, `sglang:generation_tokens_total`)
}

func TestEachAddressGetsItsOwnKey(t *testing.T) {
	bare := inspectServer(t, "server", nil, inspectLlama(3))
	proxied := inspectServer(t, "client", map[string]string{"Via": "1.1 waitscope"}, inspectLlama(3))
	admin := inspectServer(t, "admin", map[string]string{"WWW-Authenticate": `Bearer realm="waitscope"`}, map[string]func() string{
		"/api/status": inspectText(`{"model_loaded":true,"running":1,"waiting":2,"completion_tokens":3}`),
	})
	inspectRun(t, "status --base "+proxied, 1, `HTTP 401.*WAITSCOPE_API_KEY`)
	inspectRun(t, "status --base "+admin, 1, `HTTP 401.*WAITSCOPE_ADMIN_KEY`)
	t.Setenv("LOCAL_MODEL_API_KEY", "server")
	t.Setenv("WAITSCOPE_API_KEY", "client")
	t.Setenv("WAITSCOPE_ADMIN_KEY", "admin")
	for _, base := range []string{bare, proxied, admin} {
		inspectRun(t, "sample --samples 1 --base "+base, 0, `^01 \| active=1 \| waiting=2 \| generated_total=3\n`)
	}
}

func TestStatusOfABareServer(t *testing.T) {
	t.Setenv("LLAMACPP_URL", inspectServer(t, "k", nil, inspectLlama(3)))
	inspectRun(t, "status", 1, `HTTP 401.*LLAMACPP_API_KEY`)
	t.Setenv("LLAMACPP_API_KEY", "k")
	inspectRun(t, "status --slots", 0, `model_name +tiny\n`, `threads +-\n`, `waiting +2 \(server\)\n`, `\n0 +true +512 +7\n`)
	got := inspectRun(t, "status --slots --json", 0, `"ctx_size": 512`, `"memory_usage_mb": null`, `"decoded_tokens": 7`)
	if strings.Contains(got, "private") {
		t.Errorf("shows a prompt:\n%s", got)
	}
}

func TestStatusDoesWithoutMetricsButNotWithoutAServer(t *testing.T) {
	routes := inspectLlama(0)
	delete(routes, "/metrics")
	inspectRun(t, "status --base "+inspectServer(t, "", nil, routes), 0, `model_loaded +true`, `running +-`, `--metrics`)
	inspectRun(t, "status --base "+inspectServer(t, "", nil, nil), 1, `HTTP 404`)
	closed := httptest.NewServer(nil)
	closed.Close()
	inspectRun(t, "status --base "+closed.URL, 1, `^waitscope: cannot connect.*start the server`)
}

func TestStatusLeavesASleepingServersSlotsAlone(t *testing.T) {
	wake := func() string {
		t.Error("woken")
		return ""
	}
	base := inspectServer(t, "", nil, map[string]func() string{"/props": inspectText(`{"is_sleeping":true}`), "/slots": wake, "/metrics": wake})
	inspectRun(t, "status --slots --base "+base, 0, `state +asleep`, `would wake`)
}

func TestDoctorSaysWhatToMend(t *testing.T) {
	t.Setenv("WAITSCOPE_DATA_DIR", t.TempDir())
	doctor := "doctor --upstream " + inspectServer(t, "k", nil, inspectLlama(0))
	inspectRun(t, doctor, 1, `fail +key +the server wants a key`, `skip +metrics`, `failed checks: key\n`)
	t.Setenv("WAITSCOPE_UPSTREAM_KEY", "k")
	inspectRun(t, doctor, 0, `ok +config`, `ok +server +llamacpp`, `ok +key +the server accepts it`, `ok +metrics +3 families`, `skip +collector`, `ok +data folder`)
	inspectRun(t, doctor+" --json", 0, `"check": "metrics",\s+"result": "ok"`)
	inspectRun(t, doctor+" --server llamma", 1, `fail +config .*llamacpp`, `skip +server`)
	closed := httptest.NewServer(nil)
	closed.Close()
	inspectRun(t, "doctor --upstream "+closed.URL, 1, `fail +server +cannot connect`)
}
