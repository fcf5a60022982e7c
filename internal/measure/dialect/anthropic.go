package dialect

// anthropic reads the Messages API, whose input_tokens leaves out what was read from or written to
// the cache.
var anthropic = dialect{fields: fields{
	"type":                func(r *reading, v value) { r.Ended = r.Ended || v.Is("message_stop") },
	"message.model":       (*reading).setModel,
	"content_block.type":  func(r *reading, v value) { r.event.answer = r.event.answer || v.Is("tool_use") },
	"content_block.text":  (*reading).answer,
	"delta.text":          (*reading).answer,
	"delta.partial_json":  (*reading).answer,
	"delta.thinking":      (*reading).reasoning,
	"content.text":        (*reading).weighWhole,
	"content.thinking":    (*reading).weighWhole,
	"content.input":       (*reading).noteArguments,
	"content_block.input": (*reading).noteArguments,
	"delta.stop_reason":   (*reading).setFinishReason,
	"stop_reason":         (*reading).setFinishReason,

	"usage.input_tokens":                        (*reading).setUncached,
	"usage.cache_read_input_tokens":             (*reading).setCached,
	"usage.cache_creation_input_tokens":         (*reading).setCacheWritten,
	"usage.output_tokens":                       (*reading).setOutput,
	"message.usage.input_tokens":                (*reading).setUncachedAtStart,
	"message.usage.cache_read_input_tokens":     (*reading).setCached,
	"message.usage.cache_creation_input_tokens": (*reading).setCacheWritten,
}, settle: func(r *reading) {
	if r.uncached.OK {
		r.Input = r.uncached
		r.Input.V += r.Cached.V + r.cacheWritten.V
	}
}}

func (r *reading) setUncached(v value) {
	if uncached := count(v); uncached.OK {
		r.uncached, r.InputAtStart = uncached, false
	}
}

func (r *reading) setUncachedAtStart(v value) {
	r.setUncached(v)
	r.InputAtStart = true
}

func (r *reading) setCacheWritten(v value) { r.cacheWritten = count(v).Or(r.cacheWritten) }
