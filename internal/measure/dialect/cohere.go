package dialect

// cohereMeta reads the count in Cohere's embed and rerank replies.
var cohereMeta = dialect{fields: fields{
	"meta.billed_units.input_tokens": (*reading).setInput,
	"meta.tokens.input_tokens":       (*reading).setInput,
}}

// cohereChat reads Cohere's chat. A stream has under "delta" what a plain reply has at the top.
var cohereChat = dialect{fields: alsoUnder("delta", fields{
	"":                                      readDone,
	"type":                                  func(r *reading, v value) { r.Ended = r.Ended || v.Is("message-end") },
	"message.content.text":                  (*reading).answer,
	"message.content.thinking":              (*reading).reasoning,
	"message.tool_plan":                     (*reading).reasoning,
	"message.tool_calls":                    (*reading).toolCall,
	"message.tool_calls.function.arguments": (*reading).weigh,
	"finish_reason":                         (*reading).setFinishReason,
	"usage.tokens.input_tokens":             (*reading).setInput,
	"usage.tokens.output_tokens":            (*reading).setOutput,
})}
