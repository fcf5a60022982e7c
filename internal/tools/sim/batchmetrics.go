package sim

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// batchMetrics is a batching server's metrics page. Each figure moves when the real server's does,
// and a request whose client left is in none of those that move at the end.
type batchMetrics struct {
	kind     Kind
	registry *prometheus.Registry

	promptTokens, cachedTokens, outputTokens, preemptions, requests prometheus.Counter
	queue, prefill, ttft, e2e                                       prometheus.Observer

	unstreamedTPOT prometheus.Observer // SGLang's alone

	cacheQueries      prometheus.Counter // vLLM's alone, like the next two
	decode, inference prometheus.Observer
}

func newBatchMetrics(options Options, e *engine) *batchMetrics {
	m := &batchMetrics{kind: options.Batch.Kind, registry: prometheus.NewRegistry()}
	page := pageMaker{
		prefix: string(m.kind) + ":",
		with:   promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"model_name": options.Model}, m.registry)),
	}
	running := func() float64 { running, _, _ := e.load(); return float64(running) }
	waiting := func() float64 { _, waiting, _ := e.load(); return float64(waiting) }
	usage := func() float64 { _, _, usage := e.load(); return usage }

	m.promptTokens, m.outputTokens = page.counter("prompt_tokens_total"), page.counter("generation_tokens_total")
	m.ttft, m.e2e = page.histogram("time_to_first_token_seconds", nil), page.histogram("e2e_request_latency_seconds", nil)
	if m.kind == SGLang {
		page.gauge("num_running_reqs", running)
		page.gauge("num_queue_reqs", waiting)
		page.gauge("token_usage", usage)
		page.gauge("max_total_num_tokens", func() float64 { return float64(options.Batch.KVTokens) })
		m.cachedTokens, m.requests = page.counter("cached_tokens_total"), page.counter("num_requests_total")
		m.preemptions = page.counter("num_retracted_requests_total")
		m.queue = page.histogram("queue_time_seconds", nil)
		m.prefill = page.histogram("per_stage_req_latency_seconds", prometheus.Labels{"stage": "prefill_forward"})
		m.unstreamedTPOT = page.histogram("request_time_per_output_token_seconds", prometheus.Labels{"is_streaming": "false"})
		return m
	}
	page.gauge("num_requests_running", running)
	page.gauge("num_requests_waiting", waiting)
	page.gauge("kv_cache_usage_perc", usage)
	m.cachedTokens, m.cacheQueries = page.counter("prefix_cache_hits_total"), page.counter("prefix_cache_queries_total")
	m.preemptions, m.requests = page.counter("num_preemptions_total"), page.counter("request_success_total")
	m.queue = page.histogram("request_queue_time_seconds", nil)
	m.prefill = page.histogram("request_prefill_time_seconds", nil)
	m.decode = page.histogram("request_decode_time_seconds", nil)
	m.inference = page.histogram("request_inference_time_seconds", nil)
	return m
}

func (m *batchMetrics) scheduled(q *sequence) {
	if m.kind == SGLang {
		observe(m.queue, q.Queued, q.SlotStart)
		return
	}
	m.cacheQueries.Add(float64(q.InputTokens))
	m.cachedTokens.Add(float64(q.CachedTokens))
}

func (m *batchMetrics) prefilled(q *sequence) {
	observe(m.ttft, q.Arrival, q.Prefilled)
	if m.kind == SGLang {
		observe(m.prefill, q.SlotStart, q.Prefilled)
		return
	}
	m.promptTokens.Add(float64(q.InputTokens))
}

func (m *batchMetrics) generated() {
	if m.kind == VLLM {
		m.outputTokens.Inc()
	}
}

func (m *batchMetrics) finished(q *sequence) {
	m.requests.Inc()
	observe(m.e2e, q.Arrival, q.finished)
	if m.kind == SGLang {
		m.promptTokens.Add(float64(q.InputTokens))
		m.cachedTokens.Add(float64(q.CachedTokens))
		m.outputTokens.Add(float64(q.OutputTokens))
		if !q.streamed && q.OutputTokens > 1 {
			m.unstreamedTPOT.Observe(q.finished.Sub(q.Prefilled).Seconds() / float64(q.OutputTokens-1))
		}
		return
	}
	observe(m.queue, q.Queued, q.SlotStart)
	observe(m.prefill, q.SlotStart, q.Prefilled)
	observe(m.decode, q.Prefilled, q.finished)
	observe(m.inference, q.SlotStart, q.finished)
}

func observe(histogram prometheus.Observer, from, to time.Time) {
	histogram.Observe(to.Sub(from).Seconds())
}

type pageMaker struct {
	prefix string
	with   promauto.Factory
}

const help = "Simulated."

func (p pageMaker) counter(name string) prometheus.Counter {
	return p.with.NewCounter(prometheus.CounterOpts{Name: p.prefix + name, Help: help})
}

func (p pageMaker) gauge(name string, read func() float64) {
	p.with.NewGaugeFunc(prometheus.GaugeOpts{Name: p.prefix + name, Help: help}, read)
}

func (p pageMaker) histogram(name string, labels prometheus.Labels) prometheus.Observer {
	return p.with.NewHistogram(prometheus.HistogramOpts{
		Name: p.prefix + name, Help: help, ConstLabels: labels, Buckets: prometheus.ExponentialBuckets(0.01, 3, 10),
	})
}
