package sim

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Kind is the batching server that the simulator speaks as.
type Kind string

// The kinds of batching server.
const (
	// VLLM works on prompts and output in the same step.
	VLLM Kind = "vllm"
	// SGLang stops all output while it works on prompts.
	SGLang Kind = "sglang"
)

// Batch makes the server run its requests together, in steps. A step lasts Options.TokenInterval,
// plus Options.PrefillPerToken for each prompt token in it, plus PerRequest for each output token.
type Batch struct {
	Kind       Kind // VLLM if empty
	MaxRunning int  // 8 if zero
	KVTokens   int  // the cache's size; enough for MaxRunning whole contexts if zero
	StepTokens int  // a longer prompt is split over steps; 512 if zero
	PerRequest time.Duration
	// StatesTimes is vLLM's --enable-per-request-metrics. SGLang states its times for an unstreamed
	// chat that sets return_meta_info, with or without this.
	StatesTimes bool
}

func (b Batch) withDefaults(contextSize int) *Batch {
	b.Kind, b.MaxRunning, b.StepTokens = cmp.Or(b.Kind, VLLM), cmp.Or(b.MaxRunning, 8), cmp.Or(b.StepTokens, 512)
	b.KVTokens = cmp.Or(b.KVTokens, b.MaxRunning*contextSize)
	return &b
}

// sequence is a request inside the engine. The engine's lock guards it, but for output.
type sequence struct {
	Truth
	prompt    []string
	maxTokens int
	streamed  bool
	computed  int           // its tokens in the KV cache
	finished  time.Time     // its last token was made
	output    chan struct{} // one for each token; closed after the last
}

// pending is how many tokens must be computed before the next one comes out.
func (q *sequence) pending() int { return max(1, q.InputTokens+q.OutputTokens-q.computed) }

func (q *sequence) decoding() bool { return q.OutputTokens > 0 && q.pending() == 1 }

// engine schedules sequences first come, first served. Its goroutine runs only while it has work.
type engine struct {
	options Options
	metrics *batchMetrics

	preemptions atomic.Int64

	mu               sync.Mutex
	arrived          []*sequence // not yet seen: the scheduler looks only between steps
	waiting, running []*sequence
	cache            prefixCache
	stepping         bool
}

// step is the work that the scheduler chose.
type step struct {
	members            []*sequence
	prefilled, decoded int
}

func newEngine(options Options) *engine {
	e := &engine{options: options}
	e.metrics = newBatchMetrics(options, e)
	return e
}

func (e *engine) submit(q *sequence) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.arrived = append(e.arrived, q)
	if !e.stepping {
		e.stepping = true
		go e.run()
	}
}

// release takes a sequence out of the engine, if it is still there, and returns its state.
func (e *engine) release(q *sequence) sequence {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.arrived, e.waiting, e.running = without(e.arrived, q), without(e.waiting, q), without(e.running, q)
	return *q
}

func without(list []*sequence, q *sequence) []*sequence {
	return slices.DeleteFunc(list, func(other *sequence) bool { return other == q })
}

// load returns the gauges. Usage runs from 0 to 1.
func (e *engine) load() (running, waiting int, usage float64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.running), len(e.waiting), 1 - float64(e.free())/float64(e.options.Batch.KVTokens)
}

func (e *engine) free() int {
	free := e.options.Batch.KVTokens
	for _, q := range e.running {
		free -= q.computed
	}
	return free
}

func (e *engine) run() {
	for {
		work, ok := e.schedule()
		if !ok {
			return
		}
		time.Sleep(e.options.TokenInterval + time.Duration(work.prefilled)*e.options.PrefillPerToken +
			time.Duration(work.decoded)*e.options.Batch.PerRequest)
		e.complete(work)
	}
}

// schedule reports false, and lets the goroutine end, when nothing is left.
func (e *engine) schedule() (step, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, q := range e.arrived {
		q.Queued = time.Now()
	}
	e.waiting, e.arrived = append(e.waiting, e.arrived...), nil
	e.stepping = len(e.waiting)+len(e.running) > 0

	var work step
	if e.options.Batch.Kind == SGLang {
		e.advance(&work, func(q *sequence) bool { return !q.decoding() })
		e.admit(&work)
		if len(work.members) == 0 {
			e.advance(&work, (*sequence).decoding)
		}
		return work, e.stepping
	}
	before := len(e.running)
	e.advance(&work, func(*sequence) bool { return true })
	if len(e.running) == before { // nobody enters in a step that preempts
		e.admit(&work)
	}
	return work, e.stepping
}

// share is how many of a sequence's tokens fit in the step.
func (e *engine) share(work *step, q *sequence) int {
	return min(q.pending(), e.options.Batch.StepTokens-work.prefilled-work.decoded)
}

func (s *step) add(q *sequence, tokens int) {
	if q.decoding() {
		s.decoded++
	} else {
		s.prefilled += tokens
	}
	q.computed += tokens
	s.members = append(s.members, q)
}

// advance gives running sequences their share of the step, and preempts the newest to make room.
func (e *engine) advance(work *step, wanted func(*sequence) bool) {
	for i := 0; i < len(e.running); i++ {
		q := e.running[i]
		tokens := e.share(work, q)
		if tokens == 0 || !wanted(q) {
			continue
		}
		for i < len(e.running) && e.free() < tokens {
			e.preemptNewest()
		}
		if i < len(e.running) {
			work.add(q, tokens)
		}
	}
}

func (e *engine) preemptNewest() {
	q := e.running[len(e.running)-1]
	q.computed = 0
	q.Preemptions++
	e.running, e.waiting = without(e.running, q), slices.Insert(e.waiting, 0, q)
	e.preemptions.Add(1)
	e.metrics.preemptions.Inc()
}

// admit starts waiting sequences while the batch, the step and the cache have room.
func (e *engine) admit(work *step) {
	for len(e.waiting) > 0 && len(e.running) < e.options.Batch.MaxRunning {
		q := e.waiting[0]
		if e.share(work, q) == 0 || e.free() < q.pending()+len(e.running) {
			return
		}
		e.waiting, e.running = e.waiting[1:], append(e.running, q)
		if q.SlotStart.IsZero() {
			q.SlotStart, q.CachedTokens = time.Now(), e.cache.match(q.prompt, e.free())
			q.computed = q.CachedTokens
			e.metrics.scheduled(q)
		}
		work.add(q, e.share(work, q))
	}
}

// complete hands out the step's tokens. The metrics move before any client hears of it.
func (e *engine) complete(work step) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	for _, q := range work.members {
		if q.computed < q.InputTokens+q.OutputTokens || !slices.Contains(e.running, q) {
			continue
		}
		if q.Prefilled.IsZero() {
			q.Prefilled = now
			e.cache.add(q.prompt, e.options.Batch.KVTokens)
			e.metrics.prefilled(q)
		}
		generates := q.maxTokens > 0
		if generates {
			q.OutputTokens++
			e.metrics.generated()
		}
		if q.OutputTokens == q.maxTokens {
			q.finished, e.running = now, without(e.running, q)
			e.metrics.finished(q)
		}
		if generates {
			q.output <- struct{}{}
		}
		if !q.finished.IsZero() {
			close(q.output)
		}
	}
}
