package telemetry

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

const (
	minSpanQueue = 32768 // spans; OTEL_BSP_MAX_QUEUE_SIZE can raise it

	fieldResourceAttributes = 1
)

// spanQueue gathers encoded spans into batches, and sends those from its own goroutine.
type spanQueue struct {
	link     *link
	client   otlptrace.Client
	resource *resourcepb.Resource
	batching batching

	wake, stop, done chan struct{}

	mu      sync.Mutex
	filling spanBatch
	full    []spanBatch
	spare   wire // the memory of the last batch sent
	waiting int  // spans, until their export has ended
}

// spanBatch is the spans of a ScopeSpans message.
type spanBatch struct {
	encoded wire
	spans   int
}

func newSpanQueue(ctx context.Context, link *link, res *resource.Resource, batching batching) (*spanQueue, error) {
	batching.queue = max(batching.queue, minSpanQueue)
	q := &spanQueue{
		link: link, client: link.spanClient(), resource: &resourcepb.Resource{}, batching: batching,
		wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{}),
	}
	var encoded wire
	for _, pair := range res.Attributes() {
		encoded.attribute(fieldResourceAttributes, pair, -1)
	}
	q.resource.ProtoReflect().SetUnknown([]byte(encoded))
	if err := q.client.Start(ctx); err != nil {
		return nil, err
	}
	go q.run()
	return q, nil
}

func (q *spanQueue) hasRoom(spans int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting+spans <= q.batching.queue
}

func (q *spanQueue) add(span wire) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.filling.encoded = append(q.filling.encoded, span...)
	q.filling.spans++
	q.waiting++
	if q.filling.spans < q.batching.size {
		return
	}
	q.full, q.filling, q.spare = append(q.full, q.filling), spanBatch{encoded: q.spare}, nil
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *spanQueue) run() {
	defer close(q.done)
	ticker := time.NewTicker(q.batching.delay)
	defer ticker.Stop()
	for {
		select {
		case <-q.wake:
			q.send(q.take(false))
		case <-ticker.C:
			q.send(q.take(true))
		case <-q.stop:
			q.send(q.take(true))
			return
		}
	}
}

// take returns the full batches, and if asked the one that is not.
func (q *spanQueue) take(all bool) (batches []spanBatch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	batches, q.full = q.full, nil
	if all && q.filling.spans > 0 {
		batches, q.filling, q.spare = append(batches, q.filling), spanBatch{encoded: q.spare}, nil
	}
	return batches
}

func (q *spanQueue) send(batches []spanBatch) {
	for i, batch := range batches {
		q.export(batch)
		batches[i] = spanBatch{}
		q.mu.Lock()
		q.waiting, q.spare = q.waiting-batch.spans, batch.encoded[:0]
		q.mu.Unlock()
	}
}

func (q *spanQueue) export(batch spanBatch) {
	// protobuf copies a message's unknown fields as they are, so nothing is left to encode.
	scope := &tracepb.ScopeSpans{Scope: &common.InstrumentationScope{Name: scopeName}}
	scope.ProtoReflect().SetUnknown([]byte(batch.encoded))
	message := []*tracepb.ResourceSpans{{Resource: q.resource, ScopeSpans: []*tracepb.ScopeSpans{scope}}}

	ctx, cancel := context.WithTimeout(context.Background(), q.batching.timeout)
	defer cancel()
	q.link.send(ctx, batch.spans, func(ctx context.Context) error { return q.client.UploadTraces(ctx, message) })
}

// close sends what is left.
func (q *spanQueue) close() {
	close(q.stop)
	<-q.done
	_ = q.client.Stop(q.link.alive) // the link has logged what failed
}
