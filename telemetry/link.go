package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// quietPeriod is the least time between two warnings about one signal, and how long spans or logs
// are held off after the collector has said that it does not take them.
const quietPeriod = 10 * time.Minute

// link carries one signal to the collector, and reports its health without flooding the log.
type link struct {
	target   target
	alive    context.Context // ends every export when shutdown runs out of time
	log      *slog.Logger
	failures atomic.Int64
	resumeAt atomic.Pointer[time.Time] // set while the collector does not take the signal

	mu       sync.Mutex
	warnedAt time.Time
	warned   bool // and has not said since that export works again
}

func newLink(alive context.Context, target target, log *slog.Logger) *link {
	return &link{target: target, alive: alive, log: log.With("signal", string(target.signal), "collector", target.url)}
}

// paused reports that nothing would be sent now, so that nothing need be made.
func (l *link) paused() bool {
	resumeAt := l.resumeAt.Load()
	return l.alive.Err() != nil || resumeAt != nil && time.Now().Before(*resumeAt)
}

// send keeps the error from the SDK, whose process-wide handler would print every one.
func (l *link) send(ctx context.Context, export func(context.Context) error) {
	if l.paused() {
		return
	}
	exportCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.alive, cancel)()
	// At shutdown the SDK cancels an export under way, to make the last one. That is no failure.
	if err := export(exportCtx); !errors.Is(ctx.Err(), context.Canceled) {
		l.report(err)
	}
}

func (l *link) report(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	switch {
	case err == nil:
		if l.resumeAt.Swap(nil) != nil || l.warned {
			l.log.Info("export works again")
		}
		l.warned = false
	case l.target.signal != signalMetrics && notTaken(err):
		if l.resumeAt.Swap(new(now.Add(quietPeriod))) == nil {
			l.log.Info("the collector does not take this signal; it will be offered again now and then")
		}
	default:
		l.failures.Add(1)
		if l.warnedAt.IsZero() || now.Sub(l.warnedAt) >= quietPeriod {
			l.warnedAt, l.warned = now, true
			l.log.Warn("export failed; requests are not affected", "error", brief(err), "fix", l.target.likelyFix(err))
		}
	}
}

// notTaken recognises a collector with no pipeline for the signal. The HTTP exporters give the
// status only as text.
func notTaken(err error) bool {
	return status.Code(err) == codes.Unimplemented || strings.Contains(err.Error(), ": 404")
}

// brief keeps a whole error page out of the log.
func brief(err error) string {
	return fmt.Sprintf("%.300s", strings.Join(strings.Fields(err.Error()), " "))
}

func (t target) likelyFix(err error) string {
	mentions := func(words ...string) bool {
		for _, word := range words {
			if strings.Contains(err.Error(), word) {
				return true
			}
		}
		return false
	}
	switch {
	case mentions("Unauthenticated", "PermissionDenied", ": 401", ": 403"):
		return "give the collector's credentials in OTEL_EXPORTER_OTLP_HEADERS"
	case mentions("x509:"):
		return "name the collector's CA in OTEL_EXPORTER_OTLP_CERTIFICATE"
	case mentions("tls:", "HTTPS"):
		return "check whether the endpoint should start with http:// or https://"
	case notTaken(err):
		return fmt.Sprintf("check the endpoint's path, and that the collector has a %s pipeline", t.signal)
	}
	return fmt.Sprintf("check that a collector runs there and speaks %s (usually grpc on port 4317, %s on 4318; see --otlp-protocol)",
		t.protocol, protocolHTTP)
}

type linkedMetrics struct {
	sdkmetric.Exporter
	link *link
}

func (e linkedMetrics) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	e.link.send(ctx, func(ctx context.Context) error { return e.Exporter.Export(ctx, metrics) })
	return nil
}

type linkedSpans struct {
	sdktrace.SpanExporter
	link *link
}

func (e linkedSpans) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	e.link.send(ctx, func(ctx context.Context) error { return e.SpanExporter.ExportSpans(ctx, spans) })
	return nil
}

type linkedLogs struct {
	sdklog.Exporter
	link *link
}

func (e linkedLogs) Export(ctx context.Context, records []sdklog.Record) error {
	e.link.send(ctx, func(ctx context.Context) error { return e.Exporter.Export(ctx, records) })
	return nil
}
