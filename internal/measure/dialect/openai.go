package dialect

// openAI reads chat completions, completions, embeddings and rerank.
var openAI = dialect{fields: fields{
	"":                                readDone,
	"choices.index":                   (*reading).noteIndex,
	"choices.text":                    (*reading).answer,
	"choices.delta.content":           (*reading).answer,
	"choices.delta.content.text":      (*reading).answer,
	"choices.delta.refusal":           (*reading).answer,
	"choices.delta.tool_calls":        (*reading).toolCall,
	"choices.delta.function_call":     (*reading).toolCall,
	"choices.delta.reasoning":         (*reading).reasoning,
	"choices.delta.reasoning_content": (*reading).reasoning,
	"choices.finish_reason":           (*reading).setFinishReason,

	"usage.prompt_tokens":                       (*reading).setInput,
	"usage.completion_tokens":                   (*reading).setOutput,
	"usage.prompt_tokens_details.cached_tokens": (*reading).setCached,
	"usage.total_tokens":                        func(r *reading, v value) { r.total = count(v).Or(r.total) },
}}

// readDone sees the closing [DONE], which scans as an array with one bare word.
func readDone(r *reading, v value) { r.Ended = r.Ended || v.Is("DONE") }
