package telemetry

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"waitscope/internal/store/spool"
)

const (
	maxForwardMessages, maxForwardBytes = 4096, 16 << 20 // waiting for the collector

	// forwardedKey marks a resource that has passed, so that an export to our own receiver is no loop.
	forwardedKey = "waitscope.forwarded"
	// The trace state of a trace that the server records only because we asked.
	stateKey, stateUnsampled = "waitscope", "unsampled"
)

// ForwardSpans passes the server's spans on to the collector, if traces are exported. It never
// waits, and changes and keeps its argument.
func (t *Telemetry) ForwardSpans(resources []*tracepb.ResourceSpans) {
	if t.forwarder != nil && !t.forwarder.link.paused() {
		t.forwarder.add(resources)
	}
}

type forwarder struct {
	link    *link
	client  otlptrace.Client
	spool   *spool.Spool[message]
	bytes   atomic.Int64 // in the spool
	dropped atomic.Int64 // spans
}

type message struct {
	resources []*tracepb.ResourceSpans
	bytes     int64
	spans     int
}

func (m *message) join(other message) {
	m.resources, m.bytes, m.spans = append(m.resources, other.resources...), m.bytes+other.bytes, m.spans+other.spans
}

func newForwarder(ctx context.Context, link *link) (*forwarder, error) {
	f := &forwarder{link: link, client: link.spanClient()}
	if err := f.client.Start(ctx); err != nil {
		return nil, err
	}
	f.spool = spool.New(maxForwardMessages, f.send)
	return f, nil
}

func (f *forwarder) add(resources []*tracepb.ResourceSpans) {
	var m message
	for _, resource := range resources {
		if count := prepare(resource); count > 0 {
			m.join(message{[]*tracepb.ResourceSpans{resource}, int64(proto.Size(resource)), count})
		}
	}
	if m.spans == 0 {
		return
	}
	if f.bytes.Add(m.bytes) > maxForwardBytes || !f.spool.Add(m) {
		f.bytes.Add(-m.bytes)
		f.dropped.Add(int64(m.spans))
	}
}

// prepare marks a resource, leaves it the spans that the user's sampling wants, and counts them.
func prepare(resource *tracepb.ResourceSpans) (count int) {
	if resource.Resource == nil {
		resource.Resource = &resourcepb.Resource{}
	}
	attributes := &resource.Resource.Attributes
	if slices.ContainsFunc(*attributes, func(pair *common.KeyValue) bool { return pair.GetKey() == forwardedKey }) {
		return 0
	}
	yes := &common.AnyValue{Value: &common.AnyValue_BoolValue{BoolValue: true}}
	*attributes = append(*attributes, &common.KeyValue{Key: forwardedKey, Value: yes})
	for _, scope := range resource.GetScopeSpans() {
		scope.Spans = slices.DeleteFunc(scope.Spans, func(span *tracepb.Span) bool {
			return strings.Contains(span.GetTraceState(), stateKey+"="+stateUnsampled)
		})
		count += len(scope.Spans)
	}
	return count
}

// send joins small messages, of which SGLang makes many.
func (f *forwarder) send(messages []message) (lost int) {
	const joinedBytes = 1 << 20
	for len(messages) > 0 {
		joined := messages[0]
		for messages = messages[1:]; len(messages) > 0 && joined.bytes+messages[0].bytes <= joinedBytes; {
			joined.join(messages[0])
			messages = messages[1:]
		}
		f.link.send(context.Background(), joined.spans, func(ctx context.Context) error {
			return f.client.UploadTraces(ctx, joined.resources)
		})
		f.bytes.Add(-joined.bytes)
	}
	return 0 // the link counts failed exports
}

func (f *forwarder) close() {
	f.spool.Close()
	_ = f.client.Stop(f.link.alive) // the link has logged what failed
}
