package rig

import (
	"cmp"
	"encoding/json"
	"strconv"
	"time"
)

// BatchOptions chooses how a batching server runs. A server ignores what it lacks.
type BatchOptions struct {
	Batch         int // the most requests that run at once; default 16
	KVTokens      int // the size of the KV cache; default 131,072
	ChunkTokens   int // the most tokens in one step; default 2,048
	ContextTokens int // the longest request; default 8,192, or KVTokens if that is less

	// What stands in for the GPU sleeps for each step.

	StepMs    float64 // the cost of any step; default 25
	PrefillMs float64 // and of each prompt token in it; default 0.05
	DecodeMs  float64 // and of each decoding request in it; default 0.3
	Jitter    float64 // relative noise in a step's cost, such as 0.1

	Stated  bool     // give the flags that put timings in replies
	SpansTo string   // host:port of an OTLP/gRPC receiver; empty for no tracing
	Key     string   // empty for none
	Args    []string // more of the server's own arguments
	Env     []string // more variables
}

func (o BatchOptions) withDefaults() BatchOptions {
	o.Batch = cmp.Or(o.Batch, 16)
	o.KVTokens = cmp.Or(o.KVTokens, 131072)
	o.ChunkTokens = cmp.Or(o.ChunkTokens, 2048)
	o.ContextTokens = cmp.Or(o.ContextTokens, min(8192, o.KVTokens))
	o.StepMs = cmp.Or(o.StepMs, 25)
	o.PrefillMs = cmp.Or(o.PrefillMs, 0.05)
	o.DecodeMs = cmp.Or(o.DecodeMs, 0.3)
	return o
}

func (o BatchOptions) costArgs() []string {
	text := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
	return []string{
		"--step-ms", text(o.StepMs), "--prefill-ms", text(o.PrefillMs),
		"--decode-ms", text(o.DecodeMs), "--jitter", text(o.Jitter),
	}
}

// BatchServer is a running batching server, which writes down each request's true times.
type BatchServer struct {
	*Server
	TruthFile string // JSON Lines of Truth
}

// Truth is what became of one request, as seen from inside the server.
type Truth struct {
	ID       string `json:"id"` // the X-Request-Id that the server got, and so the Record's id
	ServerID string `json:"server_id"`

	Arrived    Instant   `json:"arrived"` // in the HTTP layer, before parsing and tokenizing
	Queued     Instant   `json:"queued"`  // in the scheduler
	Started    Instant   `json:"started"` // the start of the step that first worked on its prompt
	FirstToken Instant   `json:"first_token"`
	Ended      Instant   `json:"ended"`
	Aborted    bool      `json:"aborted"`
	Preempted  []Instant `json:"preempted"`
	Resumed    []Instant `json:"resumed"`

	PromptTokens int `json:"prompt_tokens"`
	CachedTokens int `json:"cached_tokens"`
	OutputTokens int `json:"output_tokens"`
}

// Instant is a time in Unix seconds. Zero means never.
type Instant float64

// Time converts an Instant that is not zero.
func (i Instant) Time() time.Time { return time.UnixMicro(int64(i * 1e6)) }

// QueueMs returns all the time in the server before work on the prompt began, or before an abort.
func (t Truth) QueueMs() float64 { return float64(cmp.Or(t.Started, t.Ended)-t.Arrived) * 1000 }

// Truths returns the requests that have ended so far, by id. Of a request for several replies, it
// gives the one that ended first.
func (s *BatchServer) Truths() map[string]Truth {
	s.t.Helper()
	truths := map[string]Truth{}
	for _, line := range wholeLines(s.t, s.TruthFile) {
		var truth Truth
		Must(s.t, json.Unmarshal(line, &truth))
		if _, again := truths[truth.ID]; !again {
			truths[truth.ID] = truth
		}
	}
	return truths
}

// Truth waits for the request with that id to end in the server.
func (s *BatchServer) Truth(id string) (truth Truth) {
	s.t.Helper()
	Eventually(s.t, "the server's truth about "+id, func() (found bool) {
		truth, found = s.Truths()[id]
		return found
	})
	return truth
}
