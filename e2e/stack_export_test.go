package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"waitscope/e2e/internal/rig"
)

func TestStackSpansExemplarsAndLogs(t *testing.T) {
	server := rig.StartLlama(t, rig.ServerOptions{Slow: true})
	for _, protocol := range []string{"grpc", "http/protobuf"} {
		t.Run(protocol, func(t *testing.T) {
			collector := rig.StartCollector(t)
			address := map[string]string{"grpc": collector.GRPCAddress, "http/protobuf": collector.HTTPAddress}[protocol]
			// No scheme, and no export before the last: everything must come from the flush at SIGTERM.
			proxy := rig.StartProxy(t, rig.ProxyOptions{Server: server, Env: []string{
				"OTEL_EXPORTER_OTLP_ENDPOINT=" + address, "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol, "OTEL_LOGS_EXPORTER=otlp",
				"OTEL_METRIC_EXPORT_INTERVAL=600000", "OTEL_BSP_SCHEDULE_DELAY=600000", "OTEL_BLRP_SCHEDULE_DELAY=600000",
			}})
			proxy.AwaitServer()
			var clients sync.WaitGroup
			for i := range 3 {
				request := rig.NewRequest(t, proxy.URL+"/v1/chat/completions", rig.ClientKey, stackChat(40))
				request.Header.Set("Traceparent", fmt.Sprintf("00-%032x-%016x-01", i+1, 7))
				clients.Go(func() { rig.Do(t, request) })
			}
			clients.Wait()
			records := proxy.Inferences(3)
			if status := proxy.Stop(); status != 0 {
				t.Errorf("exit status %d", status)
			}
			collector.Stop()

			for _, record := range records {
				stackCheckTrace(t, collector, record.TraceID, record.ID, *record.QueueMs)
			}
			ttft := collector.Latest("gen_ai.server.time_to_first_token")
			if len(ttft) != 1 || ttft[0].Count != 3 || !strings.HasPrefix(ttft[0].JSON.Get("exemplars.0.traceId").String(), "0000") {
				t.Errorf("TTFT: %+v", ttft)
			}
			if len(collector.Series("llamacpp:requests_deferred")) == 0 {
				t.Error("the server's own gauge is missing")
			}
		})
	}
}

func stackCheckTrace(t *testing.T, collector *rig.Collector, traceID, requestID string, queueMs float64) {
	t.Helper()
	spans := map[string]rig.Item{}
	for _, span := range collector.Spans() {
		if span.JSON.Get("traceId").String() == traceID {
			spans[span.Name] = span
		}
	}
	request, queue := spans["chat "+rig.Model], spans["queue"]
	if request.JSON.Get("parentSpanId").String() != "0000000000000007" || request.Attributes["waitscope.request.id"] != requestID ||
		request.Attributes["gen_ai.usage.output_tokens"] != "40" || request.Attributes["waitscope.in_flight_at_arrival"] == "" {
		t.Errorf("the request's span: %+v", spans)
	}
	spanMs := float64(queue.JSON.Get("endTimeUnixNano").Int()-queue.JSON.Get("startTimeUnixNano").Int()) / 1e6
	if queue.JSON.Get("parentSpanId").String() != request.JSON.Get("spanId").String() || spanMs < queueMs-0.01 || spanMs > queueMs+0.01 {
		t.Errorf("the Record queued for %v ms, and its span is %s", queueMs, queue.JSON)
	}
	if !slices.ContainsFunc(collector.Logs(), func(entry rig.Item) bool {
		return entry.JSON.Get("traceId").String() == traceID && gjson.Get(entry.JSON.Get("body.stringValue").String(), "id").String() == requestID
	}) {
		t.Errorf("no log holds the Record %s", requestID)
	}
}

const stackMetricsOnly = `
receivers:
  otlp: {protocols: {grpc: {endpoint: %q}, http: {endpoint: %q}}}
exporters:
  debug:
service:
  telemetry: {metrics: {level: none}}
  pipelines:
    metrics: {receivers: [otlp], exporters: [debug]}
`

func TestStackMetricsOnlyCollectorCausesNoFlood(t *testing.T) {
	server := rig.StartLlama(t, rig.ServerOptions{})
	collector := &rig.Collector{GRPCAddress: rig.FreeAddress(t), HTTPAddress: rig.FreeAddress(t)}
	config := rig.WriteFile(t, "collector.yaml", fmt.Sprintf(stackMetricsOnly, collector.GRPCAddress, collector.HTTPAddress))
	rig.Start(t, rig.Command{Path: rig.Part(t, "otelcol"), Args: []string{"--config", config}, Ready: rig.Listens(collector.HTTPAddress)})

	for protocol, address := range map[string]string{"grpc": collector.GRPCAddress, "http/protobuf": collector.HTTPAddress} {
		proxy := rig.StartProxy(t, rig.ProxyOptions{
			Server: server, Collector: collector, Args: []string{"--otlp-logs", "--otlp-endpoint", address, "--otlp-protocol", protocol},
			Env: []string{"OTEL_BSP_SCHEDULE_DELAY=1", "OTEL_BLRP_SCHEDULE_DELAY=1"},
		})
		for range 30 {
			rig.Post(t, proxy.URL+"/v1/chat/completions", rig.ClientKey, stackChat(2))
		}
		proxy.Stop()
		if log := proxy.Log(); strings.Count(log, "does not take") != 2 || strings.Count(log, address) > 3 || strings.Contains(log, "export failed") {
			t.Errorf("over %s, want one line each for spans and logs:\n%s", protocol, log)
		}
	}
}

func TestStackExportsUnderAPlatformsVariables(t *testing.T) {
	server, collector := rig.StartLlama(t, rig.ServerOptions{}), rig.StartCollector(t)
	proxy := rig.StartProxy(t, rig.ProxyOptions{Server: server, Env: []string{
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://" + collector.HTTPAddress, "OTEL_EXPORTER_OTLP_PROTOCOL=http/json",
		"OTEL_EXPORTER_OTLP_TIMEOUT=0", "OTEL_TRACES_SAMPLER=xray", "OTEL_TRACES_EXPORTER=console,otlp", "OTEL_PROPAGATORS=b3",
	}})
	proxy.AwaitServer()
	traceID := fmt.Sprintf("%032x", 9)
	request := rig.NewRequest(t, proxy.URL+"/v1/chat/completions", rig.ClientKey, stackChat(2))
	request.Header.Set("B3", fmt.Sprintf("%s-%016x-1", traceID, 7))
	rig.Do(t, request)
	proxy.Inferences(1)
	proxy.Stop()
	collector.Stop()
	if !slices.ContainsFunc(collector.Spans(), func(span rig.Item) bool { return span.JSON.Get("traceId").String() == traceID }) {
		t.Errorf("no span continues the caller's trace: %+v", collector.Spans())
	}
	if log := proxy.Log(); strings.Count(log, "a variable cannot be used") != 3 || strings.Contains(log, "export failed") {
		t.Errorf("want three warnings:\n%s", log)
	}
}
