package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// briefRetry rides out a dropped connection. The exporters' default first waits 5 s, which would
// make every shutdown without a collector last to its limit.
func briefRetry() otlpmetricgrpc.RetryConfig {
	return otlpmetricgrpc.RetryConfig{
		Enabled: true, InitialInterval: 200 * time.Millisecond, MaxInterval: time.Second, MaxElapsedTime: 2 * time.Second,
	}
}

// promptReconnect finds a collector that is back within seconds, where gRPC would take two minutes.
func promptReconnect() grpc.DialOption {
	pace := backoff.DefaultConfig
	pace.BaseDelay, pace.MaxDelay = 250*time.Millisecond, 5*time.Second
	return grpc.WithConnectParams(grpc.ConnectParams{Backoff: pace, MinConnectTimeout: 10 * time.Second})
}

func (t target) metricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	if t.protocol == protocolHTTP {
		return otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(t.url),
			otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig(briefRetry())))
	}
	return otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithEndpointURL(t.url),
		otlpmetricgrpc.WithRetry(briefRetry()), otlpmetricgrpc.WithDialOption(promptReconnect()))
}

func (t target) spanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	return otlptrace.New(ctx, t.spanClient())
}

func (t target) spanClient() otlptrace.Client {
	if t.protocol == protocolHTTP {
		return otlptracehttp.NewClient(otlptracehttp.WithEndpointURL(t.url),
			otlptracehttp.WithRetry(otlptracehttp.RetryConfig(briefRetry())))
	}
	return otlptracegrpc.NewClient(otlptracegrpc.WithEndpointURL(t.url),
		otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig(briefRetry())), otlptracegrpc.WithDialOption(promptReconnect()))
}

func (t target) logExporter(ctx context.Context) (sdklog.Exporter, error) {
	if t.protocol == protocolHTTP {
		return otlploghttp.New(ctx, otlploghttp.WithEndpointURL(t.url),
			otlploghttp.WithRetry(otlploghttp.RetryConfig(briefRetry())))
	}
	return otlploggrpc.New(ctx, otlploggrpc.WithEndpointURL(t.url),
		otlploggrpc.WithRetry(otlploggrpc.RetryConfig(briefRetry())), otlploggrpc.WithDialOption(promptReconnect()))
}
