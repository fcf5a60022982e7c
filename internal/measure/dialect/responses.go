package dialect

// deltaKind is what a Responses event's type says its delta is.
type deltaKind uint8

const (
	deltaOfAnswer deltaKind = iota
	deltaOfReasoning
)

// responses reads the Responses API. A stream wraps in "response" what a plain reply has at the top.
var responses = dialect{fields: withResponseObject(fields{
	"type":                readResponsesType,
	"delta":               func(r *reading, v value) { r.event.delta = v.HasText(); r.weigh(v) },
	"output.content.text": (*reading).weighWhole,
	"output.arguments":    (*reading).weighWhole,
	// A call's name is generated before any delta of its arguments.
	"item.type": func(r *reading, v value) { r.event.answer = v.Is("function_call") && r.TokenEvents == 0 },
}), settle: func(r *reading) {
	if r.event.delta && r.event.deltaOf == deltaOfReasoning {
		r.event.reasoning = true
	} else if r.event.delta {
		r.event.answer = true
	}
}}

func withResponseObject(all fields) fields {
	for path, handler := range (fields{
		"model":                     (*reading).setModel,
		"id":                        (*reading).setResponseID,
		"status":                    readResponsesStatus,
		"incomplete_details.reason": (*reading).setFinishReason,
		"error.code":                (*reading).setErrorType,
		"usage.input_tokens":        (*reading).setInput,
		"usage.output_tokens":       (*reading).setOutput,

		"usage.input_tokens_details.cached_tokens": (*reading).setCached,
	}) {
		all[path], all["response."+path] = handler, handler
	}
	return all
}

func (r *reading) setResponseID(v value) {
	if r.ResponseID == "" {
		r.ResponseID = v.Text()
	}
}

func readResponsesType(r *reading, v value) {
	switch {
	case v.Is("response.completed"), v.Is("response.incomplete"):
		if r.Ended { // llama.cpp takes n here too, and ends each generation by itself
			r.several, r.endedTwice = true, true
		}
		r.Ended = true
	case v.Is("response.failed"):
		r.Ended, r.Failed = true, true
	case v.Contains("reasoning"):
		r.event.deltaOf = deltaOfReasoning
	}
}

func readResponsesStatus(r *reading, v value) {
	r.Failed = r.Failed || v.Is("failed")
	if r.FinishReason == "" && (v.Is("completed") || v.Is("incomplete")) {
		r.setFinishReason(v)
	}
}
