package dialect

import "time"

// stamps are SGLang's Unix times, in seconds; zero if absent.
type stamps struct{ scheduled, prefilled, finished float64 }

// sglang reads SGLang's native routes. An event's text may be all the text so far or only the new
// part, and nothing says which, so a token is known by the running count.
var sglang = dialect{fields: fields{
	"":                             readDone,
	"index":                        func(r *reading, v value) { r.event.index = count(v).V },
	"meta_info":                    func(r *reading, _ value) { r.event.meta = true },
	"meta_info.completion_tokens":  readSGLangCount,
	"meta_info.prompt_tokens":      (*reading).setInput,
	"meta_info.cached_tokens":      (*reading).setCached,
	"meta_info.finish_reason.type": (*reading).setFinishReason,
	"meta_info.num_retractions":    (*reading).setRetractions,
	"meta_info.total_retractions":  (*reading).setRetractions,
	"meta_info.queue_time":         func(r *reading, v value) { r.Work.Queue = duration(v, time.Second).Or(r.Work.Queue) },

	"meta_info.forward_entry_time":    func(r *reading, v value) { r.stamps.scheduled, _ = v.Amount() },
	"meta_info.prefill_finished_time": func(r *reading, v value) { r.stamps.prefilled, _ = v.Amount() },
	"meta_info.request_finished_ts":   func(r *reading, v value) { r.stamps.finished, _ = v.Amount() },
}, settle: func(r *reading) {
	// TGI shares the path, and its index counts tokens.
	r.several = r.several || r.event.meta && r.event.index > 0
	at := r.stamps
	r.Work.Prefill = scaled(at.prefilled-at.scheduled, at.scheduled > 0, time.Second).Or(r.Work.Prefill)
	r.Work.Decode = scaled(at.finished-at.prefilled, at.prefilled > 0, time.Second).Or(r.Work.Decode)
}}

func readSGLangCount(r *reading, v value) {
	r.event.answer = count(v).V > 0 && count(v) != r.predicted
	r.setPredicted(v)
}

func (r *reading) setRetractions(v value) { r.Retractions = count(v).Or(r.Retractions) }
