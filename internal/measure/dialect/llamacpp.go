package dialect

import "time"

// llamaCppTimings reads the timings that llama.cpp adds to the end of most replies.
var llamaCppTimings = dialect{fields: fields{
	"timings.prompt_ms":    func(r *reading, v value) { r.Work.Prefill = duration(v, time.Millisecond) },
	"timings.predicted_ms": func(r *reading, v value) { r.Work.Decode = duration(v, time.Millisecond) },
	"timings.cache_n":      (*reading).setCached,
	"timings.prompt_n":     (*reading).setUncached,
	"timings.predicted_n":  (*reading).setPredicted,
}}

// llamaCppNative reads /completion and /infill. Their tokens_cached is the cache's size afterwards,
// not what the request found in it.
var llamaCppNative = dialect{fields: fields{
	"index":            (*reading).noteIndex,
	"content":          (*reading).answer,
	"stop":             func(r *reading, v value) { r.Ended = v.Is("true") },
	"stop_type":        (*reading).setFinishReason,
	"tokens_evaluated": (*reading).setInput,
	"tokens_predicted": (*reading).setPredicted,
}}

func (r *reading) setPredicted(v value) {
	if predicted := count(v); predicted.OK {
		r.predicted, r.event.predicts = predicted, true
	}
}
