package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// quietPeriod is the least time between two warnings about one signal, how long spans or logs are
	// held off after the collector has said that it does not take them, and the most that it can ask for.
	quietPeriod = 10 * time.Minute
	// maxHeld is how long one export waits for a collector that has asked for time.
	maxHeld = 30 * time.Second
)

var errHeldOff = errors.New("the collector has asked to be sent nothing for a while")

// link carries one signal to the collector, and reports its health without flooding the log.
type link struct {
	target    target
	alive     context.Context // ends every export when shutdown runs out of time
	log       *slog.Logger
	failures  atomic.Int64              // exports
	lost      atomic.Int64              // spans or logs
	heldUntil atomic.Pointer[time.Time] // as the collector last asked
	resumeAt  atomic.Pointer[time.Time] // set while the collector does not take the signal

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

// send exports so many spans or logs. It keeps the error from the SDK, whose process-wide handler
// would print every one.
func (l *link) send(ctx context.Context, items int, export func(context.Context) error) {
	if l.paused() {
		l.lost.Add(int64(items))
		return
	}
	exportCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.alive, cancel)()
	err := l.whenWelcome(exportCtx, export)
	// At shutdown the SDK cancels an export under way, to make the last one. That is no failure.
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	if rejected, partial := rejectedIn(err); partial {
		items = min(items, rejected)
	}
	if err != nil {
		l.lost.Add(int64(items))
	}
	l.report(err)
}

func (l *link) holdOff(wait time.Duration) {
	if wait > 0 {
		l.heldUntil.Store(new(time.Now().Add(min(wait, quietPeriod))))
	}
}

// whenWelcome waits for as long as the collector has asked, and tries again each time it asks anew.
func (l *link) whenWelcome(ctx context.Context, export func(context.Context) error) error {
	patience, cancel := context.WithTimeout(ctx, maxHeld)
	defer cancel()
	giveUpAt, _ := patience.Deadline()
	for {
		heldUntil := l.heldUntil.Load()
		if heldUntil != nil {
			if heldUntil.After(giveUpAt) {
				return errHeldOff
			}
			select {
			case <-time.After(time.Until(*heldUntil)):
			case <-patience.Done():
				return errHeldOff
			}
		}
		err := export(ctx)
		if _, partial := rejectedIn(err); err == nil || partial || l.heldUntil.Load() == heldUntil {
			return err
		}
	}
}

// The exporters give a partial success only as text.
var partialSuccess = regexp.MustCompile(`(?s)OTLP partial success: .*\((\d+) [a-z ]+ rejected\)`)

// rejectedIn reads how much of an export that the collector answered it did not keep.
func rejectedIn(err error) (rejected int, partial bool) {
	if err == nil {
		return 0, false
	}
	match := partialSuccess.FindStringSubmatch(err.Error())
	if match == nil {
		return 0, false
	}
	rejected, _ = strconv.Atoi(match[1]) // too large a number gives the largest
	return rejected, true
}

func (l *link) report(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	rejected, partial := rejectedIn(err)
	switch {
	case err == nil || partial && rejected == 0: // the latter is only a remark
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
	case errors.Is(err, errHeldOff) || mentions("ResourceExhausted"):
		return "the collector is overloaded or limits this sender: give it more room, or send less (OTEL_TRACES_SAMPLER)"
	case partialSuccess.MatchString(err.Error()):
		return "the collector refused a part of it; see its log"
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
	e.link.send(ctx, 0, func(ctx context.Context) error { return e.Exporter.Export(ctx, metrics) })
	return nil
}

type linkedLogs struct {
	sdklog.Exporter
	link *link
}

func (e linkedLogs) Export(ctx context.Context, records []sdklog.Record) error {
	e.link.send(ctx, len(records), func(ctx context.Context) error { return e.Exporter.Export(ctx, records) })
	return nil
}
