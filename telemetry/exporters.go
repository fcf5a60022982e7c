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
)

// briefRetry rides out a dropped connection. The exporters' default first waits 5 s, which would
// make every shutdown without a collector last to its limit.
func briefRetry() otlpmetricgrpc.RetryConfig {
	return otlpmetricgrpc.RetryConfig{
		Enabled: true, InitialInterval: 200 * time.Millisecond, MaxInterval: time.Second, MaxElapsedTime: 2 * time.Second,
	}
}

// The HTTP exporters are told to forget the variables' certificates, which the link's client has.
// With an http:// endpoint they would refuse to start.

func (l *link) metricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	t := l.target
	if t.protocol == protocolHTTP {
		return otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(t.url), otlpmetrichttp.WithHeaders(t.headers),
			otlpmetrichttp.WithHTTPClient(l.httpClient()), otlpmetrichttp.WithTLSClientConfig(nil),
			otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig(briefRetry())))
	}
	return otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithEndpointURL(t.url), otlpmetricgrpc.WithHeaders(t.headers),
		otlpmetricgrpc.WithTimeout(t.timeout), otlpmetricgrpc.WithDialOption(l.dialOptions()...),
		otlpmetricgrpc.WithRetry(briefRetry()))
}

func (l *link) spanClient() otlptrace.Client {
	t := l.target
	if t.protocol == protocolHTTP {
		return otlptracehttp.NewClient(otlptracehttp.WithEndpointURL(t.url), otlptracehttp.WithHeaders(t.headers),
			otlptracehttp.WithHTTPClient(l.httpClient()), otlptracehttp.WithTLSClientConfig(nil),
			otlptracehttp.WithEncoding(otlptracehttp.EncodingProtobuf), // JSON would leave out spans that are already encoded
			otlptracehttp.WithRetry(otlptracehttp.RetryConfig(briefRetry())))
	}
	return otlptracegrpc.NewClient(otlptracegrpc.WithEndpointURL(t.url), otlptracegrpc.WithHeaders(t.headers),
		otlptracegrpc.WithTimeout(t.timeout), otlptracegrpc.WithDialOption(l.dialOptions()...),
		otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig(briefRetry())))
}

func (l *link) logExporter(ctx context.Context) (sdklog.Exporter, error) {
	t := l.target
	if t.protocol == protocolHTTP {
		return otlploghttp.New(ctx, otlploghttp.WithEndpointURL(t.url), otlploghttp.WithHeaders(t.headers),
			otlploghttp.WithHTTPClient(l.httpClient()), otlploghttp.WithTLSClientConfig(nil), otlploghttp.WithTimeout(t.timeout),
			otlploghttp.WithRetry(otlploghttp.RetryConfig(briefRetry())))
	}
	return otlploggrpc.New(ctx, otlploggrpc.WithEndpointURL(t.url), otlploggrpc.WithHeaders(t.headers),
		otlploggrpc.WithTimeout(t.timeout), otlploggrpc.WithDialOption(l.dialOptions()...),
		otlploggrpc.WithRetry(otlploggrpc.RetryConfig(briefRetry())))
}
