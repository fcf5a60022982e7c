// Package telemetry turns Records and Snapshots into OpenTelemetry metrics, spans and logs, sent
// over OTLP, and into a Prometheus page. It reads the standard OTEL_* variables.
package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"waitscope/proxy"
	"waitscope/scrape"
)

const (
	scopeName       = "waitscope"
	defaultInterval = 10 * time.Second
	flushTimeout    = 4 * time.Second
	maxSeries       = 10000 // of one metric
	pointsPerExport = 2000  // keeps a message under the 4 MiB that a collector takes
)

// Options configures a Telemetry. The zero value serves the Prometheus page, and exports to where
// the OTEL_* variables say, if anywhere.
type Options struct {
	Endpoint string // overrides the OTEL_EXPORTER_OTLP_*ENDPOINT variables
	Protocol string // grpc or http/protobuf; overrides the OTEL_EXPORTER_OTLP_*PROTOCOL variables
	Logs     bool   // send Records as logs, as OTEL_LOGS_EXPORTER=otlp does
	// ServerSpans says that the server's spans are received, for ForwardSpans. Every request is
	// then sent with a trace context, exported or not.
	ServerSpans bool

	Instance string   // service.instance.id, unless OTEL_RESOURCE_ATTRIBUTES gives one
	Version  string   // service.version
	Upstream *url.URL // server.address and server.port

	// These are called at each collection, and Snapshot or Servers also for each Record, so none
	// may block. Where one is nil, its metrics are absent.
	Load     func() proxy.Load
	Snapshot func() *scrape.Snapshot // may return nil
	// Servers stands in place of Snapshot where there are several, or they change. Upstream is then
	// only the resource's address, and may be nil.
	Servers   func() []Server
	Upstreams func() []proxy.UpstreamLoad // of the Servers that have a name
	Dropped   func() map[string]int64     // Records lost so far, by the name of the sink that lost them
	Alerts    func() Alerts

	Log *slog.Logger // nil discards
}

// Telemetry measures and exports. Its methods are safe for concurrent use.
type Telemetry struct {
	opts      Options
	started   time.Time
	models    *modelNames
	requests  *requestMetrics
	gaps      *gapHistogram
	meters    *sdkmetric.MeterProvider
	page      http.Handler
	links     []*link
	spans     *spanWriter // nil unless traces are exported
	logs      *logWriter  // nil unless logs are exported
	backlog   *backlog    // nil unless one of those two is
	forwarder *forwarder  // nil unless the server's spans are received, and traces exported
	abort     context.CancelFunc
	shutdown  sync.Once
}

// New checks the settings and starts exporting. It does not wait for the collector.
//
// It silences the OpenTelemetry SDK's process-wide logger, which may quote header values and takes
// an endpoint without a scheme for a mistake. Failures go to Options.Log instead.
func New(ctx context.Context, opts Options) (*Telemetry, error) {
	otel.SetLogger(logr.Discard())
	opts.fillDefaults()
	targets, err := resolveTargets(opts)
	if err != nil {
		return nil, err
	}
	res, err := newResource(ctx, opts)
	if err != nil {
		return nil, err
	}

	alive, abort := context.WithCancel(context.WithoutCancel(ctx))
	t := &Telemetry{opts: opts, started: time.Now(), models: newModelNames(), gaps: newGapHistogram(), abort: abort}
	if err := t.start(alive, targets, res); err != nil {
		abort()
		t.Shutdown()
		return nil, fmt.Errorf("start telemetry: %w", err)
	}
	return t, nil
}

func (o *Options) fillDefaults() {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	if o.Snapshot == nil {
		o.Snapshot = func() *scrape.Snapshot { return nil }
	}
	if o.Servers == nil {
		address, snapshot := o.Upstream, o.Snapshot
		o.Servers = func() []Server { return []Server{{URL: address, Snapshot: snapshot()}} }
	}
	if o.Upstreams == nil {
		o.Upstreams = func() []proxy.UpstreamLoad { return nil }
	}
}

func (t *Telemetry) start(alive context.Context, targets map[signal]target, res *resource.Resource) (err error) {
	links := map[signal]*link{}
	for name, target := range targets {
		links[name] = newLink(alive, target, t.opts.Log)
		t.links = append(t.links, links[name])
	}
	if link := links[signalTraces]; link != nil {
		if t.spans, err = newSpanWriter(alive, link, res); err != nil {
			return err
		}
	}
	if link := links[signalTraces]; link != nil && t.opts.ServerSpans {
		if t.forwarder, err = newForwarder(alive, link); err != nil {
			return err
		}
	}
	if link := links[signalLogs]; link != nil {
		if t.logs, err = newLogWriter(alive, link, res); err != nil {
			return err
		}
	}
	if t.spans != nil || t.logs != nil {
		t.backlog = newBacklog(t.write)
	}
	return t.startMetrics(alive, links[signalMetrics], res)
}

func (t *Telemetry) startMetrics(ctx context.Context, link *link, res *resource.Resource) error {
	pageReader, page, err := newPage(producer(t.ownMetrics), t.families)
	if err != nil {
		return err
	}
	options := []sdkmetric.Option{
		sdkmetric.WithResource(res), sdkmetric.WithCardinalityLimit(maxSeries), sdkmetric.WithReader(pageReader),
	}
	if link != nil {
		reader, err := t.newPushReader(ctx, link)
		if err != nil {
			return err
		}
		options = append(options, sdkmetric.WithReader(reader))
	}
	t.page, t.meters = page, sdkmetric.NewMeterProvider(options...)
	t.requests, err = newRequestMetrics(t.meters.Meter(scopeName))
	return err
}

func (t *Telemetry) newPushReader(ctx context.Context, link *link) (sdkmetric.Reader, error) {
	exporter, err := link.target.metricExporter(ctx)
	if err != nil {
		return nil, err
	}
	var options []sdkmetric.PeriodicReaderOption
	for _, produce := range []producer{t.ownMetrics, t.serverFamilies} {
		if exporter.Temporality(sdkmetric.InstrumentKindCounter) == metricdata.DeltaTemporality {
			produce = asDeltas(produce, t.started)
		}
		options = append(options, sdkmetric.WithProducer(produce))
	}
	// An option would outrank the variable.
	if env("OTEL_METRIC_EXPORT_INTERVAL") == "" {
		options = append(options, sdkmetric.WithInterval(defaultInterval))
	}
	if env("OTEL_METRIC_EXPORT_MAX_BATCH_SIZE") == "" {
		options = append(options, sdkmetric.WithMaxExportBatchSize(pointsPerExport))
	}
	return sdkmetric.NewPeriodicReader(linkedMetrics{exporter, link}, options...), nil
}

// newResource has no schema URL, which would conflict with that of the SDK's own resource.
func newResource(ctx context.Context, opts Options) (*resource.Resource, error) {
	var own attributes
	own.text("service.name", "waitscope")
	own.text("service.version", opts.Version)
	own.text("service.instance.id", opts.Instance)
	own = append(own, serverAttributes(opts.Upstream)...)
	res, err := resource.New(ctx, resource.WithAttributes(own...), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES must look like name=value,name=value: %w", err)
	}
	return res, nil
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

// Record measures a finished request. It never waits: the span and the log are made in the
// background, so the caller must not change r afterwards.
func (t *Telemetry) Record(r *proxy.Record) {
	ctx := spanContext(r.Span)
	t.requests.recordHTTP(ctx, r)
	finished := finished{Record: r}
	if r.Operation != "" {
		server := t.serverOf(r)
		finished.provider, finished.model = providerName(server.Snapshot), t.models.label(r, server.Snapshot)
		finished.upstream, finished.address = server.Name, server.URL
		t.requests.recordInference(ctx, finished)
		t.gaps.add(finished)
	}
	if t.spans.wants(r) || t.logs.wants(r) {
		t.backlog.add(finished)
	}
}

// finished is a Record with the names that stand for its server and its model in metrics.
type finished struct {
	*proxy.Record
	provider, model, upstream string
	address                   *url.URL
}

// by returns a metric's labels with the request's server.
func (r finished) by(values ...string) labels {
	l := by(values...)
	l.upstream = r.upstream
	return l
}

func (t *Telemetry) write(r finished) {
	if t.spans.wants(r.Record) {
		t.spans.write(r)
	}
	if t.logs.wants(r.Record) {
		t.logs.write(r)
	}
}

// Handler serves every metric as a Prometheus page, with exemplars where the format has them.
func (t *Telemetry) Handler() http.Handler { return t.page }

// Shutdown sends what is left and stops. It returns within 5 seconds, whatever the collector does.
func (t *Telemetry) Shutdown() {
	t.shutdown.Do(func() {
		// Aborting fails every export at once, which lets each part wind down by its usual path.
		defer t.abort()
		defer time.AfterFunc(flushTimeout, t.abort).Stop()

		// The links have logged what failed, so these errors add nothing.
		ctx := context.Background()
		var parts sync.WaitGroup
		if t.meters != nil {
			parts.Go(func() { _ = t.meters.Shutdown(ctx) })
		}
		if t.forwarder != nil {
			parts.Go(t.forwarder.close)
		}
		if t.backlog != nil {
			t.backlog.drain()
		}
		if t.spans != nil {
			parts.Go(func() { _ = t.spans.provider.Shutdown(ctx) })
		}
		if t.logs != nil {
			parts.Go(func() { _ = t.logs.provider.Shutdown(ctx) })
		}
		parts.Wait()
	})
}
