package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"waitscope/e2e/internal/rig"
)

func stackConfig(t *testing.T, name string) string {
	return filepath.Join(rig.Root(t), "configs", name)
}

func stackRead(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(text)
}

func stackChat(tokens int) string {
	return fmt.Sprintf(`{"model":%q,"stream":true,"max_tokens":%d,"messages":[{"role":"user","content":"hello"}]}`, rig.Model, tokens)
}

func TestStackComposeFile(t *testing.T) {
	services := func(args ...string) gjson.Result {
		args = append(args, "config", "--format", "json")
		return gjson.Get(rig.Output(t, rig.Command{Path: rig.Part(t, "docker-compose"), Args: args, Dir: rig.Root(t)}), "services")
	}
	if got := services().Get("@keys|@ugly").Raw; got != `["collector","grafana","prometheus","waitscope"]` {
		t.Errorf("without a profile: %s", got)
	}
	all := services("--profile", "llama")
	if !all.Get("llama").Exists() || all.Get("llama.ports").Exists() {
		t.Errorf("llama must exist, and be reached only through the proxy: %s", all.Get("llama"))
	}
	for name, service := range all.Map() {
		for _, port := range service.Get("ports").Array() {
			if port.Get("host_ip").String() != "127.0.0.1" {
				t.Errorf("%s publishes %s", name, port)
			}
		}
		for _, source := range service.Get(`volumes.#(type=="bind")#.source`).Array() {
			if _, err := os.Stat(source.String()); err != nil && name != "llama" {
				t.Errorf("%s mounts what is not there: %v", name, err)
			}
		}
	}
}

func TestStackAlertRules(t *testing.T) {
	promtool := rig.Part(t, "promtool")
	rig.Output(t, rig.Command{Path: promtool, Args: []string{"check", "config", stackConfig(t, "prometheus.yaml")}})
	rig.Output(t, rig.Command{Path: promtool, Args: []string{"test", "rules", stackConfig(t, "alerts_test.yaml")}})
}

// stackStart runs the committed collector and Prometheus files, with free ports and a quicker pace.
func stackStart(t *testing.T) (*rig.Collector, *rig.Prometheus) {
	collector, page := &rig.Collector{GRPCAddress: rig.FreeAddress(t), HTTPAddress: rig.FreeAddress(t)}, rig.FreeAddress(t)
	local := strings.NewReplacer(
		"0.0.0.0:4317", collector.GRPCAddress, "0.0.0.0:4318", collector.HTTPAddress, "0.0.0.0:8889", page, "collector:8889", page,
		"scrape_interval: 10s", "scrape_interval: 500ms", "- alerts.yaml", "- "+stackConfig(t, "alerts.yaml"))
	localCopy := func(name string) string {
		return rig.WriteFile(t, name, local.Replace(stackRead(t, stackConfig(t, name))))
	}
	rig.Start(t, rig.Command{
		Path:  rig.Part(t, "otelcol"),
		Args:  []string{"--config", localCopy("collector.yaml"), "--set", "service::telemetry::metrics::level=none"},
		Ready: rig.Listens(collector.HTTPAddress),
	})
	return collector, rig.StartPrometheus(t, localCopy("prometheus.yaml"), "--enable-feature=exemplar-storage")
}

// stackServePage is a server with nothing but a metrics page.
func stackServePage(t *testing.T, page string) *rig.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/metrics", "/server/metrics":
			w.Header().Set("Content-Type", "text/plain; version=0.0.4")
			io.WriteString(w, page)
		case "/health", "/ping":
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return &rig.Server{URL: server.URL}
}

// stackTraffic queues three streams on one slot, has a client give up behind them, and sends a bad request.
func stackTraffic(t *testing.T, proxy *rig.Proxy) {
	chat := proxy.URL + "/v1/chat/completions"
	var clients sync.WaitGroup
	for range 3 {
		clients.Go(func() { rig.Post(t, chat, rig.ClientKey, stackChat(20)) })
	}
	time.Sleep(50 * time.Millisecond)
	ctx, giveUp := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer giveUp()
	if reply, err := rig.Client.Do(rig.NewRequest(t, chat, rig.ClientKey, stackChat(20)).WithContext(ctx)); err == nil {
		reply.Body.Close()
	}
	clients.Wait()
	rig.Post(t, chat, rig.ClientKey, `{"messages":7}`)
}

func TestStackEveryPanelHasData(t *testing.T) {
	collector, prometheus := stackStart(t)
	proxy := rig.StartProxy(t, rig.ProxyOptions{
		Server: rig.StartLlama(t, rig.ServerOptions{Slow: true}), Collector: collector, Args: []string{"--max-concurrent", "2"},
	})
	// llama.cpp has no figure for its KV cache, so a second proxy brings one, over HTTP.
	rig.StartProxy(t, rig.ProxyOptions{
		Server:    stackServePage(t, "vllm:num_requests_running 0\nvllm:num_requests_waiting 0\nvllm:kv_cache_usage_perc 0.5\n"),
		Collector: collector, Args: []string{"--server", "vllm", "--otlp-endpoint", collector.HTTPAddress, "--otlp-protocol", "http/protobuf"},
	})
	proxy.AwaitServer()

	dashboard := stackRead(t, stackConfig(t, "grafana/dashboards/waitscope.json"))
	variables := strings.NewReplacer("$instance", ".*", "$__rate_interval", "1m")
	queries := []string{`count(count by (instance) (waitscope_in_flight)) == 2`, `llamacpp:requests_deferred`}
	for _, query := range gjson.Get(dashboard, "panels.#.targets.#.expr|@flatten").Array() {
		queries = append(queries, variables.Replace(query.String()))
	}
	if len(queries) < 30 {
		t.Fatalf("only %d queries were found", len(queries))
	}
	queries = append(queries, stackAlertSelectors(t)...)
	t.Cleanup(func() {
		if len(queries) > 0 {
			t.Logf("no data for:\n%s", strings.Join(queries, "\n"))
		}
	})
	rig.Eventually(t, "every query to have data", func() bool {
		stackTraffic(t, proxy)
		queries = slices.DeleteFunc(queries, func(query string) bool {
			return slices.ContainsFunc(prometheus.Query(query), func(r gjson.Result) bool { return r.Get("value.1").String() != "NaN" })
		})
		return len(queries) == 0
	})

	exemplars := rig.Get(t, prometheus.URL+"/api/v1/query_exemplars?query="+url.QueryEscape("gen_ai_server_time_to_first_token_seconds_bucket"), "")
	traceID := exemplars.JSON("data.0.exemplars.0.labels.trace_id").String()
	if traceID == "" || !strings.Contains(stackRead(t, proxy.RequestLog), traceID) {
		t.Errorf("no exemplar leads to a Record: %s", exemplars.Body)
	}
	if rules := rig.Get(t, prometheus.URL+"/api/v1/rules", "").JSON("data.groups.0.rules.#").Int(); rules != 8 {
		t.Errorf("Prometheus has %d rules", rules)
	}
}

// stackAlertSelectors returns the series that the rules read. promtool tests the rules on made-up
// series, so it cannot tell whether those names are real.
func stackAlertSelectors(t *testing.T) []string {
	selector := regexp.MustCompile(`\b((?:waitscope|gen_ai)_\w+)(\{[^}]*\})?`)
	return selector.FindAllString(stackRead(t, stackConfig(t, "alerts.yaml")), -1)
}
