package telemetry

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	defaultInterval = 10 * time.Second
	pointsPerExport = 2000 // keeps a message under the 4 MiB that a collector takes
	spansPerExport  = 512
	logsPerExport   = 128 // the SDK encodes them in one go
)

// settings is what the flags and the OTEL_* variables ask for. The SDK leaves the choice of exporter,
// protocol and propagator to its caller, and says nothing of a value that it cannot read.
type settings struct {
	variables
	targets     map[signal]target // of the signals that are exported
	batching    map[signal]batching
	resource    *resource.Resource
	sampler     sdktrace.Sampler
	propagators propagators
}

// batching is how a signal is cut into exports.
type batching struct {
	size, queue    int // of one export, and of all that wait
	delay, timeout time.Duration
}

// readSettings fails only for a flag.
func readSettings(ctx context.Context, opts Options) (*settings, error) {
	s := &settings{targets: map[signal]target{}, batching: map[signal]batching{}}
	s.propagators, s.resource = s.variables.propagators(), s.readResource(ctx, opts)
	if s.choice(env("OTEL_SDK_DISABLED"), "true", "false") == "true" {
		return s, nil
	}
	for _, name := range signals() {
		if err := s.readSignal(name, opts); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *settings) readSignal(name signal, opts Options) error {
	endpoint := name.setting("ENDPOINT").overriddenBy("--otlp-endpoint", opts.Endpoint)
	forced := name == signalLogs && opts.Logs
	if forced && endpoint.value == "" {
		return errors.New("--otlp-logs needs a collector: set --otlp-endpoint or OTEL_EXPORTER_OTLP_ENDPOINT")
	}
	if !forced && !s.wanted(name) || endpoint.value == "" {
		return nil
	}
	protocol, err := s.protocol(name.setting("PROTOCOL").overriddenBy("--otlp-protocol", opts.Protocol))
	if err != nil {
		return err
	}
	target, err := s.target(name, endpoint, protocol)
	if err != nil && endpoint.isFlag() {
		return err
	}
	if err == nil {
		err = s.readTransport(&target)
	}
	if err != nil {
		s.warn("%v; until then, nothing that depends on it is exported", err)
		return nil
	}
	s.targets[name], s.batching[name] = target, s.readBatching(name)
	if name == signalTraces {
		s.sampler = s.readSampler()
	}
	return nil
}

func (v *variables) wanted(name signal) bool {
	// The Prometheus page is always on.
	exporters := v.choices(env("OTEL_"+strings.ToUpper(string(name))+"_EXPORTER"), "otlp", "none", "prometheus")
	if len(exporters) == 0 {
		return name != signalLogs
	}
	return slices.Contains(exporters, "otlp")
}

func (v *variables) readTransport(t *target) (err error) {
	of := t.signal.setting
	t.timeout, t.headers = v.timeout(of("TIMEOUT"), 10*time.Second), v.headers(of("HEADERS"))
	// The SDK reads these itself.
	v.choice(of("COMPRESSION"), "gzip", "none")
	if t.signal == signalMetrics {
		v.choice(env(t.signal.variable("TEMPORALITY_PREFERENCE")), "cumulative", "delta", "lowmemory")
		v.choice(env(t.signal.variable("DEFAULT_HISTOGRAM_AGGREGATION")),
			"explicit_bucket_histogram", "base2_exponential_bucket_histogram")
	}
	t.tls, err = loadTLS(of("CERTIFICATE"), of("CLIENT_CERTIFICATE"), of("CLIENT_KEY"))
	return err
}

func (v *variables) readBatching(name signal) batching {
	const timeout = 30 * time.Second
	if name == signalMetrics {
		return batching{
			size:    v.count(env("OTEL_METRIC_EXPORT_MAX_BATCH_SIZE"), pointsPerExport),
			delay:   v.milliseconds(env("OTEL_METRIC_EXPORT_INTERVAL"), 1, defaultInterval),
			timeout: v.timeout(env("OTEL_METRIC_EXPORT_TIMEOUT"), timeout),
		}
	}
	prefix, size, delay := "OTEL_BSP_", spansPerExport, 5*time.Second
	if name == signalLogs {
		prefix, size, delay = "OTEL_BLRP_", logsPerExport, time.Second
	}
	queue := v.count(env(prefix+"MAX_QUEUE_SIZE"), 2048)
	return batching{
		size: min(v.count(env(prefix+"MAX_EXPORT_BATCH_SIZE"), size), queue), queue: queue,
		delay:   max(v.milliseconds(env(prefix+"SCHEDULE_DELAY"), 0, delay), time.Millisecond),
		timeout: v.timeout(env(prefix+"EXPORT_TIMEOUT"), timeout),
	}
}

func (v *variables) readSampler() sdktrace.Sampler {
	name := v.choice(env("OTEL_TRACES_SAMPLER"), "always_on", "always_off", "traceidratio",
		"parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio")
	root, followsCaller := strings.CutPrefix(cmp.Or(name, "parentbased_always_on"), "parentbased_")
	sampler := sdktrace.AlwaysSample()
	switch root {
	case "always_off":
		sampler = sdktrace.NeverSample()
	case "traceidratio":
		sampler = sdktrace.TraceIDRatioBased(v.ratio(env("OTEL_TRACES_SAMPLER_ARG")))
	}
	if followsCaller {
		return sdktrace.ParentBased(sampler)
	}
	return sampler
}

// readResource gives no schema URL, which would conflict with that of the SDK's own resource.
func (v *variables) readResource(ctx context.Context, opts Options) *resource.Resource {
	var own attributes
	own.text("service.name", "waitscope")
	own.text("service.version", opts.Version)
	own.text("service.instance.id", opts.Instance)
	own = append(own, serverAttributes(opts.Upstream)...)
	res, err := resource.New(ctx, resource.WithAttributes(own...), resource.WithFromEnv())
	if err != nil { // res has all that could be read
		v.warn("some or all of OTEL_RESOURCE_ATTRIBUTES is ignored: it must look like name=value,name=value")
	}
	return res
}

func serverAttributes(upstream *url.URL) []attribute.KeyValue {
	if upstream == nil {
		return nil
	}
	port, err := strconv.Atoi(upstream.Port())
	if err != nil {
		port = map[string]int{"http": 80, "https": 443}[upstream.Scheme]
	}
	return []attribute.KeyValue{attribute.String("server.address", upstream.Hostname()), attribute.Int("server.port", port)}
}
