package telemetry

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"waitscope/proxy"
)

// StartSpan chooses the ids of a request's span as the request arrives, and passes them on in
// header, which is to go to the server. It continues the trace that header names, if any. The span
// itself is made from the Record, since only that knows the phases.
//
// While no traces are exported or received it leaves header alone and returns the caller's own span,
// if any, as both ID and ParentID, so that exemplars and logs still lead to the caller's trace.
func (t *Telemetry) StartSpan(header http.Header) proxy.Span {
	carrier := propagation.HeaderCarrier(header)
	ctx := propagation.TraceContext{}.Extract(context.Background(), carrier)
	caller := trace.SpanContextFromContext(ctx)
	own := caller
	exports := t.spans != nil && !t.spans.link.paused()
	switch {
	case exports:
		ctx, _ = t.spans.sampler.Start(ctx, "")
		own = trace.SpanContextFromContext(ctx)
	case t.opts.ServerSpans:
		own = childOf(caller)
	}
	if exports || t.opts.ServerSpans {
		header.Del("Tracestate") // it belongs to the caller's traceparent, which may have been invalid
		propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(ctx, t.forServer(own)), carrier)
	}
	return proxy.Span{
		TraceID: own.TraceID(), ID: own.SpanID(), ParentID: caller.SpanID(),
		TraceState: own.TraceState().String(), Sampled: own.IsSampled(),
	}
}

// childOf returns a span in the caller's trace, or in a new one that is not sampled.
func childOf(caller trace.SpanContext) trace.SpanContext {
	if !caller.IsValid() {
		first, second := randomID(), randomID()
		caller = caller.WithTraceID(trace.TraceID(append(first[:], second[:]...)))
	}
	return caller.WithSpanID(randomID())
}

// forServer has the server record every request whose spans we receive, since its queue time is
// in them. The trace state tells the forwarder which of those the user did not ask for.
func (t *Telemetry) forServer(own trace.SpanContext) trace.SpanContext {
	if !t.opts.ServerSpans || own.IsSampled() {
		return own
	}
	state, _ := own.TraceState().Insert(stateKey, stateUnsampled) // both are valid
	return own.WithTraceFlags(own.TraceFlags().WithSampled(true)).WithTraceState(state)
}

// spanContext makes the span the current one, which is how the SDK links exemplars and logs to it.
func spanContext(span proxy.Span) context.Context {
	if span.ID == [8]byte{} {
		return context.Background()
	}
	return trace.ContextWithSpanContext(context.Background(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: span.TraceID, SpanID: span.ID, TraceFlags: trace.TraceFlags(0).WithSampled(span.Sampled),
	}))
}

type spanWriter struct {
	link     *link
	sampler  trace.Tracer // exports nothing: it applies OTEL_TRACES_SAMPLER, which the SDK offers no other way
	tracer   trace.Tracer
	provider *sdktrace.TracerProvider
}

func newSpanWriter(ctx context.Context, link *link, res *resource.Resource) (*spanWriter, error) {
	exporter, err := link.target.spanExporter(ctx)
	if err != nil {
		return nil, err
	}
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithResource(res), sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithIDGenerator(chosenIDs{}),
		// Blocking moves any loss to the backlog, where it is counted and takes whole requests.
		sdktrace.WithBatcher(linkedSpans{exporter, link}, sdktrace.WithBlocking()))
	return &spanWriter{
		link: link, provider: provider, tracer: provider.Tracer(scopeName), sampler: sdktrace.NewTracerProvider().Tracer(scopeName),
	}, nil
}

func (w *spanWriter) wants(r *proxy.Record) bool {
	return w != nil && r.Span.Sampled && r.Span.ID != r.Span.ParentID && !w.link.paused()
}

func (w *spanWriter) write(r finished) {
	name := strings.TrimSpace(r.Operation + " " + strings.TrimSuffix(r.model, otherValue))
	_, span := w.tracer.Start(callerContext(r.Span), name,
		trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(r.Time), trace.WithAttributes(describe(r)...))
	if failed(r.Record) {
		span.SetStatus(codes.Error, errorTypeOf(r.Record))
	}
	parent := trace.ContextWithSpan(context.Background(), span)
	for _, interval := range r.Timeline() {
		attrs := attributes{keyPhase.String(string(interval.Phase))}
		attrs.text(keyQueueSource, queueSource(r.Record, interval))
		_, child := w.tracer.Start(parent, string(interval.Phase), trace.WithTimestamp(interval.Start), trace.WithAttributes(attrs...))
		child.End(trace.WithTimestamp(interval.End))
	}
	span.End(trace.WithTimestamp(endOf(r.Record)))
}

// callerContext holds the caller's span, which is invalid if there was none, and the ids chosen.
func callerContext(span proxy.Span) context.Context {
	ctx := context.WithValue(context.Background(), chosenIDs{}, span)
	if span.ParentID == [8]byte{} {
		return ctx
	}
	state, _ := trace.ParseTraceState(span.TraceState) // StartSpan has parsed it before
	return trace.ContextWithRemoteSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: span.TraceID, SpanID: span.ParentID, TraceFlags: trace.FlagsSampled, TraceState: state,
	}))
}

// chosenIDs gives a request's span the ids that StartSpan chose, and its phases random ones. It is
// also the context key for them.
type chosenIDs struct{}

func (chosenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	span, _ := ctx.Value(chosenIDs{}).(proxy.Span)
	return span.TraceID, span.ID
}

func (chosenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	if span, chosen := ctx.Value(chosenIDs{}).(proxy.Span); chosen {
		return span.ID
	}
	return randomID()
}

func randomID() (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], rand.Uint64()|1) // an id must not be zero
	return id
}
