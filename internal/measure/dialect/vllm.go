package dialect

import "time"

// vllmMetrics reads what vLLM adds with --enable-per-request-metrics.
var vllmMetrics = dialect{fields: alsoUnder("response", fields{
	"metrics.queue_time_ms": func(r *reading, v value) { r.Work.Queue = duration(v, time.Millisecond) },
	// Counted from scheduling, so without the queue.
	"metrics.time_to_first_token_ms": func(r *reading, v value) { r.Work.Prefill = duration(v, time.Millisecond) },
	"metrics.generation_time_ms":     func(r *reading, v value) { r.Work.Decode = duration(v, time.Millisecond) },
})}

// alsoUnder reads the fields inside an object too, as a Responses stream has them in its last event.
func alsoUnder(object string, plain fields) fields {
	all := fields{}
	for path, handler := range plain {
		all[path], all[object+"."+path] = handler, handler
	}
	return all
}
