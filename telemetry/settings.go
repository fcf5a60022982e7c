package telemetry

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
)

// signal is a kind of telemetry, spelled as in OTLP's paths.
type signal string

const (
	signalMetrics signal = "metrics"
	signalTraces  signal = "traces"
	signalLogs    signal = "logs"

	protocolGRPC = "grpc"
	protocolHTTP = "http/protobuf"
)

func signals() []signal { return []signal{signalMetrics, signalTraces, signalLogs} }

// target is where one signal goes.
type target struct {
	signal        signal
	protocol, url string
}

// setting is a value, with the flag or variable that gave it for messages to name.
type setting struct{ name, value string }

func env(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// setting reads the signal's own form of an exporter variable, or else the one for all signals.
func (s signal) setting(suffix string) setting {
	name := s.variable(suffix)
	if env(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + suffix
	}
	return setting{name, env(name)}
}

func (s signal) variable(suffix string) string {
	return "OTEL_EXPORTER_OTLP_" + strings.ToUpper(string(s)) + "_" + suffix
}

func (s setting) overriddenBy(flag, value string) setting {
	if value = strings.TrimSpace(value); value != "" {
		return setting{flag, value}
	}
	return s
}

// resolveTargets says where each exported signal goes. The SDK leaves the choice of exporter and
// protocol to its caller, and quietly falls back to a default for a value that it cannot read.
func resolveTargets(opts Options) (map[signal]target, error) {
	targets := map[signal]target{}
	if strings.EqualFold(env("OTEL_SDK_DISABLED"), "true") {
		return targets, nil
	}
	for _, s := range signals() {
		wanted, err := s.wanted(opts)
		if err != nil {
			return nil, err
		}
		endpoint := s.setting("ENDPOINT").overriddenBy("--otlp-endpoint", opts.Endpoint)
		if s == signalLogs && opts.Logs && endpoint.value == "" {
			return nil, errors.New("--otlp-logs needs a collector: set --otlp-endpoint or OTEL_EXPORTER_OTLP_ENDPOINT")
		}
		if !wanted || endpoint.value == "" {
			continue
		}
		if targets[s], err = s.target(endpoint, s.setting("PROTOCOL").overriddenBy("--otlp-protocol", opts.Protocol)); err != nil {
			return nil, err
		}
		if err := s.checkVariables(); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

func (s signal) wanted(opts Options) (bool, error) {
	if s == signalLogs && opts.Logs {
		return true, nil
	}
	name := "OTEL_" + strings.ToUpper(string(s)) + "_EXPORTER"
	exporters := envList(name)
	if len(exporters) == 0 {
		return s != signalLogs, nil
	}
	for _, exporter := range exporters {
		// The Prometheus page is always on.
		if !slices.Contains([]string{"otlp", "none", "prometheus"}, exporter) {
			return false, fmt.Errorf("%s is %q: use otlp or none", name, exporter)
		}
	}
	return slices.Contains(exporters, "otlp"), nil
}

func envList(name string) []string {
	return strings.Fields(strings.ToLower(strings.ReplaceAll(env(name), ",", " ")))
}

func (s signal) target(endpoint, protocolSetting setting) (target, error) {
	u, err := s.parseEndpoint(endpoint)
	if err != nil {
		return target{}, err
	}
	protocol, err := chooseProtocol(protocolSetting, u)
	if err != nil {
		return target{}, err
	}
	if protocol == protocolGRPC && u.Path != "" {
		return target{}, fmt.Errorf("%s has the path %q, which gRPC cannot use: remove it, or set %s to %s",
			endpoint.name, u.Path, protocolSetting.name, protocolHTTP)
	}
	schemeGiven := strings.Contains(endpoint.value, "://")
	if u.Port() == "" && u.Scheme == "http" && (protocol == protocolGRPC || !schemeGiven) {
		u.Host = net.JoinHostPort(u.Hostname(), map[string]string{protocolGRPC: "4317", protocolHTTP: "4318"}[protocol])
	}
	// A signal's own variable gives the whole path.
	if protocol == protocolHTTP && (endpoint.name != s.variable("ENDPOINT") || u.Path == "") {
		for _, other := range signals() {
			u.Path = strings.TrimSuffix(u.Path, "/v1/"+string(other))
		}
		u.Path += "/v1/" + string(s)
	}
	return target{signal: s, protocol: protocol, url: u.String()}, nil
}

// parseEndpoint never quotes the value in an error, since a malformed one may hold a password.
func (s signal) parseEndpoint(endpoint setting) (*url.URL, error) {
	text := endpoint.value
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || !validPort(u.Port()) || !slices.Contains([]string{"", "http", "https"}, u.Scheme) {
		return nil, fmt.Errorf("%s is not a collector's address: write host:4317, http://host:4317 or https://host", endpoint.name)
	}
	if u.User != nil || u.RawQuery != "" {
		return nil, fmt.Errorf("%s has a password or a query: put credentials in OTEL_EXPORTER_OTLP_HEADERS", endpoint.name)
	}
	if u.Scheme == "" {
		u.Scheme = "http"
		tlsImplied := u.Port() == "443" || s.setting("CERTIFICATE").value != "" || s.setting("CLIENT_CERTIFICATE").value != ""
		if !strings.EqualFold(cmp.Or(s.setting("INSECURE").value, strconv.FormatBool(!tlsImplied)), "true") {
			u.Scheme = "https"
		}
	}
	u.Path = strings.TrimRight(u.Path, "/")
	return u, nil
}

func validPort(port string) bool {
	number, err := strconv.ParseUint(port, 10, 16)
	return port == "" || err == nil && number > 0
}

func chooseProtocol(protocol setting, endpoint *url.URL) (string, error) {
	switch strings.ToLower(protocol.value) {
	case protocolGRPC:
		return protocolGRPC, nil
	case protocolHTTP, "http":
		return protocolHTTP, nil
	case "":
		if endpoint.Port() == "4318" || endpoint.Path != "" {
			return protocolHTTP, nil
		}
		return protocolGRPC, nil
	}
	return "", fmt.Errorf("%s is %q: use %s or %s", protocol.name, protocol.value, protocolGRPC, protocolHTTP)
}
