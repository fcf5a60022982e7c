// Package sim is a simulated model server that speaks like llama.cpp, or batches like vLLM or
// SGLang. It runs no model: a word of the prompt is a token, and work is a pause. It knows each
// request's true timings, so it serves as the ground truth for tests as well as for the demo.
package sim

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"
)

// Build is what the server gives as its build, so that nobody takes it for a real one.
const Build = "simulated"

// Options describes the server. The zero value has one slot, no key, and answers at once.
type Options struct {
	Slots       int    // 1 if zero
	Key         string // empty lets everyone in
	Model       string // "simulated" if empty
	ContextSize int    // tokens a slot; 4096 if zero
	MaxTokens   int    // the length of a reply whose request sets none; 16 if zero
	NoMetrics   bool   // answer /metrics with 501, like llama-server without --metrics

	PrefillPerToken time.Duration // for each prompt token that is not cached
	TokenInterval   time.Duration // between output tokens, however many slots are busy

	Batch *Batch // nil has fixed slots, like llama.cpp

	// OnTruth runs once for each accepted inference request, on its goroutine, after the reply's
	// last write and after its slot is freed.
	OnTruth func(Truth)
}

// Truth is what really happened to a request. A time that it never reached is zero.
type Truth struct {
	ID         string    // the request's X-Request-Id header
	Arrival    time.Time // its headers arrived
	Queued     time.Time // a batching server's scheduler took it in, after the step under way
	SlotStart  time.Time // work on its prompt began
	Prefilled  time.Time // work on its prompt ended
	FirstToken time.Time // a stream's first token was about to be written
	End        time.Time

	InputTokens  int // includes the cached ones
	CachedTokens int
	OutputTokens int
	Preemptions  int  // how often it was put back in the queue for lack of KV cache
	Cancelled    bool // the client left first
}

// Server is the simulated server's http.Handler.
type Server struct {
	options Options
	started time.Time
	routes  *http.ServeMux
	slots   *slots  // nil if it batches
	engine  *engine // nil unless it batches

	mu     sync.Mutex // guards totals
	totals totals
}

// New returns an idle server. It holds no goroutine while idle, so there is nothing to close.
func New(options Options) *Server {
	options.Slots = cmp.Or(options.Slots, 1)
	options.Model = cmp.Or(options.Model, "simulated")
	options.ContextSize = cmp.Or(options.ContextSize, 4096)
	options.MaxTokens = cmp.Or(options.MaxTokens, 16)
	s := &Server{options: options, started: time.Now(), routes: http.NewServeMux()}
	routes := map[string]http.HandlerFunc{
		"POST /v1/chat/completions": s.guard(s.inference(chat{})),
		"POST /v1/completions":      s.guard(s.inference(completion{})),
		"POST /v1/messages":         s.guard(s.inference(messages{})),
		"POST /v1/embeddings":       s.guard(s.inference(embedding{})),
		"/":                         notFound,
	}
	if options.Batch == nil {
		s.slots = newSlots(options.Slots)
		maps.Copy(routes, s.slotRoutes())
	} else {
		s.options.Batch = options.Batch.withDefaults(options.ContextSize)
		s.options.ContextSize = min(options.ContextSize, s.options.Batch.KVTokens) // or a request might never fit
		s.engine = newEngine(s.options)
		maps.Copy(routes, s.batchRoutes())
	}
	for pattern, handler := range routes {
		s.routes.HandleFunc(pattern, handler)
	}
	return s
}

// slotRoutes are the routes that only llama.cpp has, or answers in its own way.
func (s *Server) slotRoutes() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		"GET /health":            health,
		"GET /v1/health":         health,
		"GET /models":            s.models,
		"GET /v1/models":         s.models,
		"GET /props":             s.guard(s.props),
		"GET /slots":             s.guard(s.listSlots),
		"GET /metrics":           s.guard(s.metrics),
		"POST /chat/completions": s.guard(s.inference(chat{})),
	}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Server", "llama.cpp")
	if s.engine != nil {
		w.Header().Set("Server", "uvicorn")
	}
	w.Header().Set("X-Simulated", "true")
	w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
	s.routes.ServeHTTP(w, r)
}

// Load returns how many requests hold a slot or a place in the batch, and how many wait for one.
func (s *Server) Load() (running, waiting int) {
	if s.engine != nil {
		running, waiting, _ = s.engine.load()
		return running, waiting
	}
	return s.slots.load()
}

// BatchLoad returns a batching server's gauges, with its KV cache's use from 0 to 1, and its preemptions so far.
func (s *Server) BatchLoad() (running, waiting int, usage float64, preemptions int) {
	running, waiting, usage = s.engine.load()
	return running, waiting, usage, int(s.engine.preemptions.Load())
}

func (s *Server) guard(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		key := cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), r.Header.Get("X-Api-Key"))
		if s.options.Key != "" && key != s.options.Key {
			writeError(w, http.StatusUnauthorized, "authentication_error", "Invalid API Key")
			return
		}
		next(w, r)
	}
}

type object = map[string]any

func notFound(w http.ResponseWriter, _ *http.Request) {
	writeError(w, http.StatusNotFound, "not_found_error", "The simulated server has no such route")
}

func writeError(w http.ResponseWriter, status int, kind, message string) {
	writeJSON(w, status, object{"error": object{"code": status, "message": message, "type": kind}})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the client left
}
