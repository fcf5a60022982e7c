package dialect

import "time"

// ollama reads Ollama's native routes. Their total_duration includes the queue, so it is of no use.
var ollama = dialect{fields: fields{
	"response":                              (*reading).answer,
	"thinking":                              (*reading).reasoning,
	"message.content":                       (*reading).answer,
	"message.thinking":                      (*reading).reasoning,
	"message.tool_calls":                    (*reading).toolCall,
	"message.tool_calls.function.arguments": (*reading).noteArguments,
	"done":                                  func(r *reading, v value) { r.Ended = v.Is("true") },
	"done_reason":                           (*reading).setFinishReason,
	"prompt_eval_count":                     (*reading).setInput,
	"eval_count":                            (*reading).setOutput,

	"prompt_eval_cached_count": (*reading).setCached,

	"load_duration":        func(r *reading, v value) { r.Work.Load = duration(v, time.Nanosecond) },
	"prompt_eval_duration": func(r *reading, v value) { r.Work.Prefill = duration(v, time.Nanosecond) },
	"eval_duration":        func(r *reading, v value) { r.Work.Decode = duration(v, time.Nanosecond) },
}}
