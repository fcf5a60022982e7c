package dialect

import "time"

// stamps are SGLang's Unix times, in seconds; zero if absent.
type stamps struct{ received, scheduled, prefilled, finished float64 }

// sglang reads SGLang's native routes. An event's text may be all the text so far or only the new
// part, and nothing says which, so a token is known by the running count.
var sglang = dialect{fields: withSGLangTimes("meta_info", fields{
	"":                             readDone,
	"index":                        func(r *reading, v value) { r.event.index = count(v).V },
	"meta_info":                    func(r *reading, _ value) { r.event.meta = true },
	"meta_info.completion_tokens":  (*reading).setPredicted,
	"meta_info.prompt_tokens":      (*reading).setInput,
	"meta_info.finish_reason.type": (*reading).setFinishReason,
}), settle: func(r *reading) {
	// TGI shares the path, and its index counts tokens.
	r.several = r.several || r.event.meta && r.event.index > 0
	if r.streamed && r.event.meta && r.event.predicts {
		gain := r.generations.advance(r.event.index, r.predicted.V)
		r.event.answer, r.event.severalTokens, r.event.weight = gain > 0, gain > 1, gain*oneToken
	}
	r.settleStamps()
}}

// sglangChat reads what SGLang adds to an unstreamed chat that sets return_meta_info.
var sglangChat = dialect{fields: withSGLangTimes("choices.meta_info", fields{}), settle: (*reading).settleStamps}

// withSGLangTimes adds the fields of a meta_info object that explain a wait.
func withSGLangTimes(object string, all fields) fields {
	for name, handler := range (fields{
		"cached_tokens":         (*reading).setCached,
		"num_retractions":       (*reading).setRetractions,
		"total_retractions":     (*reading).setRetractions,
		"queue_time":            func(r *reading, v value) { r.Work.Queue = duration(v, time.Second).Or(r.Work.Queue) },
		"request_received_ts":   func(r *reading, v value) { r.stamps.received, _ = v.Amount() },
		"forward_entry_time":    func(r *reading, v value) { r.stamps.scheduled, _ = v.Amount() },
		"prefill_finished_time": func(r *reading, v value) { r.stamps.prefilled, _ = v.Amount() },
		"request_finished_ts":   func(r *reading, v value) { r.stamps.finished, _ = v.Amount() },
	}) {
		all[object+"."+name] = handler
	}
	return all
}

func (r *reading) settleStamps() {
	at := r.stamps
	// queue_time leaves out the way to the scheduler, and holds any wait after a retraction.
	if queue := scaled(at.scheduled-at.received, at.received > 0, time.Second); queue.OK {
		r.Work.Queue, r.Work.WholeQueue = queue, true
	}
	r.Work.Prefill = scaled(at.prefilled-at.scheduled, at.scheduled > 0, time.Second).Or(r.Work.Prefill)
	r.Work.Decode = scaled(at.finished-at.prefilled, at.prefilled > 0, time.Second).Or(r.Work.Decode)
}

func (r *reading) setRetractions(v value) { r.Retractions = count(v).Or(r.Retractions) }
