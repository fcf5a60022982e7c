package dialect

// djl reads what DJL Serving adds to the TGI and OpenAI formats. There the body, not the path,
// picks the schema.
var djl = dialect{fields: fields{
	"token.id": func(r *reading, v value) { r.event.special = r.event.special || v.Is("-1") }, // stands for an error
	// Dynamic batching streams these, and has no last event.
	"outputs":         func(r *reading, v value) { r.answer(v); r.finished = true },
	"choices.delta":   markChat,
	"choices.message": markChat,
}, settle: func(r *reading) {
	// Async mode, known by input_length on JSON lines, streams the engine's count plus one.
	if r.lines && r.event.inputLength && r.event.statesOutput && r.Output.V > 0 {
		r.Output.V--
	}
}}

func markChat(r *reading, _ value) { r.Operation = "chat" }
