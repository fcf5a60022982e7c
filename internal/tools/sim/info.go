package sim

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// totals are the counters of the metrics page.
type totals struct {
	promptTokens, outputTokens int
	promptTime, outputTime     time.Duration
	largest                    int
}

func health(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, object{"status": "ok"})
}

func (s *Server) models(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, object{"object": "list", "data": []object{{
		"id": s.options.Model, "object": "model", "created": s.started.Unix(), "owned_by": "llamacpp",
		"meta": object{"n_ctx": s.options.ContextSize},
	}}})
}

func (s *Server) props(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, object{
		"default_generation_settings": object{"n_ctx": s.options.ContextSize},
		"total_slots":                 s.options.Slots,
		"model_alias":                 s.options.Model,
		"model_path":                  s.options.Model + ".gguf",
		"build_info":                  Build,
		"is_sleeping":                 false,
		"endpoint_slots":              true,
		"endpoint_metrics":            !s.options.NoMetrics,
	})
}

func (s *Server) listSlots(w http.ResponseWriter, r *http.Request) {
	running, _ := s.Load()
	if r.URL.Query().Get("fail_on_no_slot") != "" && running == s.options.Slots {
		writeError(w, http.StatusServiceUnavailable, "unavailable_error", "no slot available")
		return
	}
	list := make([]object, s.options.Slots)
	for id := range list {
		list[id] = object{"id": id, "n_ctx": s.options.ContextSize, "is_processing": id < running}
	}
	writeJSON(w, http.StatusOK, list)
}

func (s *Server) metrics(w http.ResponseWriter, _ *http.Request) {
	if s.options.NoMetrics {
		writeError(w, http.StatusNotImplemented, "not_supported_error", "The metrics page is off; start the server with `--metrics`")
		return
	}
	running, waiting := s.Load()
	s.mu.Lock()
	sum := s.totals
	s.mu.Unlock()

	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	w.Header().Set("Process-Start-Time-Unix", strconv.FormatInt(s.started.UnixMicro(), 10))
	family := func(name, kind, help string, value any) {
		fmt.Fprintf(w, "# HELP llamacpp:%[1]s %[3]s (simulated).\n# TYPE llamacpp:%[1]s %[2]s\nllamacpp:%[1]s %[4]v\n", name, kind, help, value)
	}
	family("prompt_tokens_total", "counter", "Prompt tokens that were not cached", sum.promptTokens)
	family("prompt_seconds_total", "counter", "Time spent on prompts", sum.promptTime.Seconds())
	family("tokens_predicted_total", "counter", "Output tokens of finished requests", sum.outputTokens)
	family("tokens_predicted_seconds_total", "counter", "Time spent on output", sum.outputTime.Seconds())
	family("n_tokens_max", "counter", "Most tokens in one request", sum.largest)
	family("requests_processing", "gauge", "Requests that hold a slot", running)
	family("requests_deferred", "gauge", "Requests that wait for a slot", waiting)
}

// count adds a request to the totals. Like llama.cpp's, they leave out a cancelled request's output.
func (s *Server) count(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.totals.promptTokens += j.InputTokens - j.CachedTokens
	s.totals.promptTime += j.prefill
	s.totals.largest = max(s.totals.largest, j.InputTokens+j.OutputTokens)
	if !j.Cancelled {
		s.totals.outputTokens += j.OutputTokens
		s.totals.outputTime += j.decode
	}
}
