package telemetry

import (
	"strings"
	"testing"
)

const (
	endpointIs = "OTEL_EXPORTER_OTLP_ENDPOINT="
	protocolIs = "OTEL_EXPORTER_OTLP_PROTOCOL="
)

func TestWhereMetricsGo(t *testing.T) {
	for variables, want := range map[string]string{
		"":                                      " ",
		endpointIs + "otel:4317":                "grpc http://otel:4317",
		endpointIs + "127.0.0.1:4317":           "grpc http://127.0.0.1:4317",
		endpointIs + "[::1]:4317":               "grpc http://[::1]:4317",
		endpointIs + "otel":                     "grpc http://otel:4317",
		endpointIs + "HTTP://otel/\r":           "grpc http://otel:4317",
		endpointIs + "otel:443":                 "grpc https://otel:443",
		endpointIs + "https://otel":             "grpc https://otel",
		endpointIs + "otel:4318":                "http/protobuf http://otel:4318/v1/metrics",
		endpointIs + "https://otel/otlp/":       "http/protobuf https://otel/otlp/v1/metrics",
		endpointIs + "http://otel:1/v1/metrics": "http/protobuf http://otel:1/v1/metrics",
		endpointIs + "http://otel:1/v1/traces":  "http/protobuf http://otel:1/v1/metrics",

		endpointIs + "otel " + protocolIs + "HTTP/Protobuf":            "http/protobuf http://otel:4318/v1/metrics",
		endpointIs + "otel:4318 " + protocolIs + "grpc":                "grpc http://otel:4318",
		endpointIs + "otel:4317 OTEL_EXPORTER_OTLP_INSECURE=false":     "grpc https://otel:4317",
		endpointIs + "a:1 OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=b:2/own": "http/protobuf http://b:2/own",
		endpointIs + "otel OTEL_METRICS_EXPORTER=none":                 " ",
		endpointIs + "otel OTEL_SDK_DISABLED=TRUE":                     " ",
	} {
		t.Run(variables, func(t *testing.T) {
			if variables != "" {
				setEnv(t, strings.Split(variables, " ")...)
			}
			targets, err := resolveTargets(Options{})
			if got := targets[signalMetrics]; err != nil || got.protocol+" "+got.url != want {
				t.Errorf("got %v, %v; want %s", got, err, want)
			}
			if _, on := targets[signalLogs]; on {
				t.Error("logs are on without being asked for")
			}
		})
	}
}

func TestFlagsBeatVariables(t *testing.T) {
	setEnv(t, "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT=a:1", protocolIs+"grpc", "OTEL_LOGS_EXPORTER=none")
	targets, err := resolveTargets(Options{Endpoint: "b:2", Protocol: protocolHTTP, Logs: true})
	if want := (target{signalLogs, protocolHTTP, "http://b:2/v1/logs"}); err != nil || targets[signalLogs] != want {
		t.Errorf("got %v, %v", targets, err)
	}
	setEnv(t, "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT=")
	if _, err := resolveTargets(Options{Logs: true}); err == nil || !strings.Contains(err.Error(), "needs a collector") {
		t.Errorf("logs with nowhere to go: %v", err)
	}
}

func TestBadSettingsAreRefusedWithTheFix(t *testing.T) {
	for variables, want := range map[string]string{
		endpointIs + "ftp://otel":                       "write host:4317",
		endpointIs + "otel:99999":                       "write host:4317",
		endpointIs + "http://":                          "write host:4317",
		endpointIs + "http://me:SECRET%@otel":           "write host:4317",
		endpointIs + "http://me:SECRET@otel":            "put credentials in",
		endpointIs + "otel/otlp " + protocolIs + "grpc": "gRPC cannot use",
		protocolIs + "http/json":                        "use grpc or http/protobuf",
		"OTEL_TRACES_EXPORTER=zipkin":                   "use otlp or none",
		"OTEL_METRIC_EXPORT_INTERVAL=10s":               "whole milliseconds",
		"OTEL_EXPORTER_OTLP_HEADERS=Bearer:SECRET":      "name=value",
		"OTEL_EXPORTER_OTLP_CERTIFICATE=settings.go":    "holds no PEM certificate",
		"OTEL_EXPORTER_OTLP_CLIENT_KEY=missing.pem":     "a PEM certificate and its key",
		"OTEL_TRACES_SAMPLER=sometimes":                 "parentbased_traceidratio",
		"OTEL_TRACES_SAMPLER_ARG=10":                    "from 0 to 1",
		"OTEL_RESOURCE_ATTRIBUTES=team":                 "name=value",
	} {
		t.Run(variables, func(t *testing.T) {
			setEnv(t, endpointIs+"127.0.0.1:4317")
			setEnv(t, strings.Split(variables, " ")...)
			_, err := New(t.Context(), Options{})
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("got %v, want it to say %q", err, want)
			}
		})
	}
}

func FuzzEndpoint(f *testing.F) {
	for _, seed := range []string{"otel:4317", "https://[::1]:443/a/", "http://a:b@c?d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, endpoint string) {
		got, err := signalTraces.target(setting{"endpoint", endpoint}, setting{})
		if err == nil && !strings.HasPrefix(got.url, "http://") && !strings.HasPrefix(got.url, "https://") {
			t.Errorf("%q gives %q", endpoint, got.url)
		}
	})
}
