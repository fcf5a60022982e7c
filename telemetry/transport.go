package telemetry

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/status"
)

// The exporters' errors do not tell how long a collector asked to be left alone, so both protocols'
// replies are read on their way.

func (l *link) dialOptions() []grpc.DialOption {
	// This finds a collector that is back within seconds, where gRPC would take two minutes.
	pace := backoff.DefaultConfig
	pace.BaseDelay, pace.MaxDelay = 250*time.Millisecond, 5*time.Second
	return []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: pace, MinConnectTimeout: 10 * time.Second}),
		grpc.WithChainUnaryInterceptor(l.intercept),
	}
}

func (l *link) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			l.holdOff(info.GetRetryDelay().AsDuration())
		}
	}
	return err
}

func (l *link) httpClient() *http.Client {
	base := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: l.target.tls.Clone(), ForceAttemptHTTP2: true,
		IdleConnTimeout: 90 * time.Second, TLSHandshakeTimeout: 10 * time.Second,
	}
	context.AfterFunc(l.alive, base.CloseIdleConnections)
	return &http.Client{Timeout: l.target.timeout, Transport: &httpTransport{link: l, base: base}}
}

type httpTransport struct {
	link      *link
	base      http.RoundTripper
	rootIsNot atomic.Bool // the collector takes the signal at its usual path, and not at /
}

func (t *httpTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := t.send(request)
	if err == nil && (reply.StatusCode == http.StatusTooManyRequests || reply.StatusCode == http.StatusServiceUnavailable) {
		t.link.holdOff(retryAfter(reply.Header.Get("Retry-After")))
	}
	return reply, err
}

// send serves a signal's own endpoint without a path both ways: as /, which the specification demands,
// and where that is not found as the usual path, which is what most users mean.
func (t *httpTransport) send(request *http.Request) (*http.Response, error) {
	if request.URL.Path != "/" || request.GetBody == nil {
		return t.base.RoundTrip(request)
	}
	usual := request.Clone(request.Context())
	usual.URL.Path = t.link.target.signal.usualPath()
	if !t.rootIsNot.Load() {
		reply, err := t.base.RoundTrip(request)
		if err != nil || reply.StatusCode != http.StatusNotFound {
			return reply, err
		}
		reply.Body.Close()
		if usual.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	reply, err := t.base.RoundTrip(usual)
	t.rootIsNot.Store(err == nil && reply.StatusCode != http.StatusNotFound)
	return reply, err
}

// retryAfter reads seconds or a date. Anything else is no wait.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 64); err == nil {
		return time.Duration(min(seconds, math.MaxInt32)) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return 0
}
