package sim

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// batchRoutes are the routes that vLLM or SGLang has beside inference.
func (s *Server) batchRoutes() map[string]http.HandlerFunc {
	routes := map[string]http.HandlerFunc{"GET /health": health, "GET /v1/models": s.guard(s.batchModels)}
	if !s.options.NoMetrics {
		page := promhttp.HandlerFor(s.engine.metrics.registry, promhttp.HandlerOpts{DisableCompression: true})
		routes["GET /metrics"] = page.ServeHTTP
	}
	if s.options.Batch.Kind == SGLang {
		routes["GET /v1/loads"] = s.guard(s.loads)
	} else {
		routes["GET /version"] = func(w http.ResponseWriter, _ *http.Request) {
			writeJSON(w, http.StatusOK, object{"version": Build})
		}
	}
	return routes
}

func (s *Server) batchModels(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, object{"object": "list", "data": []object{{
		"id": s.options.Model, "object": "model", "created": s.started.Unix(), "owned_by": s.options.Batch.Kind,
		"max_model_len": s.options.ContextSize,
	}}})
}

func (s *Server) loads(w http.ResponseWriter, _ *http.Request) {
	running, waiting, usage := s.engine.load()
	writeJSON(w, http.StatusOK, object{"version": Build, "loads": []object{{
		"dp_rank": 0, "num_running_reqs": running, "num_waiting_reqs": waiting, "token_usage": usage,
		"max_running_requests": s.options.Batch.MaxRunning, "max_total_num_tokens": s.options.Batch.KVTokens,
	}}})
}

// answerInBatch relays the engine's tokens. vLLM sends a stream's headers before the request is
// queued; SGLang does so only for Anthropic's dialect.
func (s *Server) answerInBatch(ctx context.Context, w http.ResponseWriter, j *job, d dialect) {
	events, _ := d.(streamer)
	if _, anthropic := d.(messages); j.stream && (anthropic || j.batch.Kind == VLLM) {
		w.Header().Set("Content-Type", "text/event-stream")
		send(w, "")
	}
	q := &sequence{
		Truth: j.Truth, prompt: j.prompt, maxTokens: j.maxTokens, streamed: j.stream,
		output: make(chan struct{}, j.maxTokens),
	}
	s.engine.submit(q)

	var text strings.Builder
	for nextToken(ctx, q) {
		word := j.nextWord()
		if j.stream {
			streamToken(w, j, events, word)
		} else {
			text.WriteString(word)
		}
		j.OutputTokens++
	}
	ended := s.engine.release(q)
	ended.FirstToken, ended.Cancelled = j.FirstToken, ended.finished.IsZero() || j.OutputTokens < j.maxTokens
	j.Truth, j.prefill, j.decode = ended.Truth, ended.Prefilled.Sub(ended.SlotStart), ended.finished.Sub(ended.Prefilled)
	finish(w, j, d, text.String())
}

// nextToken reports false after the last token, or once the client has left.
func nextToken(ctx context.Context, q *sequence) bool {
	select {
	case _, more := <-q.output:
		return more
	case <-ctx.Done():
		return false
	}
}

// withBatchTimes adds what a batching server states, which is the scheduler's part of the queue alone.
func (j *job) withBatchTimes(reply object) object {
	queue := j.SlotStart.Sub(j.Queued)
	choices, _ := reply["choices"].([]object)
	switch {
	case j.batch.Kind == VLLM && j.batch.StatesTimes && reply["usage"] != nil:
		reply["metrics"] = object{
			"queue_time_ms": milliseconds(queue), "time_to_first_token_ms": milliseconds(j.prefill),
			"generation_time_ms": milliseconds(j.decode),
		}
	case j.batch.Kind == SGLang && j.metaInfo && reply["object"] == "chat.completion":
		choices[0]["meta_info"] = object{
			"queue_time": queue.Seconds(), "num_retractions": j.Preemptions, "cached_tokens": j.CachedTokens,
			"forward_entry_time": unixSeconds(j.SlotStart), "prefill_finished_time": unixSeconds(j.Prefilled),
			"request_finished_ts": unixSeconds(j.Prefilled.Add(j.decode)),
		}
	}
	return reply
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func unixSeconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }
