package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
)

const checkTimeout = 5 * time.Second

// Check validates the export settings and sends the collector an export of metrics with no data.
// It returns a line that says where each signal goes, which is empty if nothing is exported. Its
// error includes the likely fix, and is also for variables that New would only warn of. Like New, it
// silences the SDK's logger.
func Check(ctx context.Context, opts Options) (string, error) {
	otel.SetLogger(logr.Discard())
	settings, err := readSettings(ctx, opts)
	if err != nil {
		return "", err
	}
	if len(settings.warnings) > 0 {
		return "", errors.New(strings.Join(settings.warnings, "; "))
	}
	var found []string
	for _, s := range signals() {
		target, exported := settings.targets[s]
		if !exported {
			continue
		}
		if s != signalMetrics {
			found = append(found, fmt.Sprintf("%s go to %s (not tried)", s, target.url))
			continue
		}
		if err := target.sendEmpty(ctx, settings.resource); err != nil {
			return "", fmt.Errorf("%s did not take metrics (%s): %s", target.url, brief(err), target.likelyFix(err))
		}
		found = append(found, fmt.Sprintf("%s takes metrics over %s", target.url, target.protocol))
	}
	return strings.Join(found, "; "), nil
}

func (t target) sendEmpty(ctx context.Context, res *resource.Resource) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	exporter, err := newLink(ctx, t, slog.New(slog.DiscardHandler)).metricExporter(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = exporter.Shutdown(ctx) }()
	return exporter.Export(ctx, &metricdata.ResourceMetrics{Resource: res})
}
