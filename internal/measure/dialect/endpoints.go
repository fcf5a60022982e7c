// Package dialect knows the inference APIs: which paths they have, and what their requests and
// replies say. It keeps figures and short names, never generated text.
package dialect

import "waitscope/internal/measure/dialect/jsonscan"

// Endpoint is a family of inference paths that share an operation and a reply format.
type Endpoint struct {
	Operation string
	Paths     []string // patterns of the access table, for POST
	Generates bool     // it has a decode phase

	streamsByDefault bool
	takesUsageOption bool // stream_options.include_usage
	freeForm         bool // its replies may follow no dialect, and so may have no last event
	dialects         []dialect
	query            *jsonscan.Query[reading]
}

// Endpoints lists every path that runs a model. Where servers share a path but not a format, the
// reply is read in each dialect at once; their field names do not clash.
var Endpoints = compile([]*Endpoint{
	{Operation: "chat", Paths: []string{"/v1/chat/completions", "/chat/completions"}, Generates: true, takesUsageOption: true, dialects: []dialect{openAI, sglangChat}},
	{Operation: "chat", Paths: []string{"/v1/responses", "/responses"}, Generates: true, dialects: []dialect{responses}},
	{Operation: "chat", Paths: []string{"/v1/messages"}, Generates: true, dialects: []dialect{anthropic}},
	{Operation: "chat", Paths: []string{"/api/chat"}, Generates: true, streamsByDefault: true, dialects: []dialect{ollama, openAI}},
	{Operation: "text_completion", Paths: []string{"/v1/completions"}, Generates: true, takesUsageOption: true, dialects: []dialect{openAI}},
	{Operation: "text_completion", Paths: []string{"/completion", "/completions", "/infill"}, Generates: true, dialects: []dialect{llamaCppNative, openAI}},
	{Operation: "text_completion", Paths: []string{"/api/generate"}, Generates: true, streamsByDefault: true, dialects: []dialect{ollama}},
	{Operation: "text_completion", Paths: []string{"/generate", "/"}, Generates: true, dialects: []dialect{sglang, tgi}},
	{Operation: "text_completion", Paths: []string{"/generate_stream"}, Generates: true, streamsByDefault: true, dialects: []dialect{tgi}},
	{
		Operation: "text_completion", Paths: []string{"/invocations", "/predictions/{model}", "/predictions/{model}/{version}", "/models/{model}/invoke"},
		Generates: true, freeForm: true, dialects: []dialect{openAI, tgi, djl},
	},
	{Operation: "embeddings", Paths: []string{"/v1/embeddings", "/embeddings", "/embedding", "/encode", "/pooling", "/v2/embed"}, dialects: []dialect{openAI, sglang}},
	{Operation: "embeddings", Paths: []string{"/api/embed", "/api/embeddings"}, dialects: []dialect{ollama}},
	{Operation: "rerank", Paths: []string{"/v1/rerank", "/v2/rerank", "/rerank", "/v1/reranking", "/reranking", "/v1/score", "/score"}, dialects: []dialect{openAI}},
	{Operation: "classify", Paths: []string{"/classify", "/v1/classify"}, dialects: []dialect{openAI}},
	{Operation: "audio", Paths: []string{"/v1/audio/transcriptions", "/v1/audio/translations", "/v1/audio/speech"}, Generates: true, freeForm: true, dialects: []dialect{openAI}},
	{Operation: "image", Paths: []string{"/v1/images/generations", "/v1/images/edits"}, Generates: true, freeForm: true},
})

// dialect is one reply format.
type dialect struct {
	fields fields
	// settle runs after each event, for what depends on several fields, which come in any order.
	settle func(*reading)
}

type (
	fields = jsonscan.Fields[reading]
	value  = jsonscan.Value
)

func compile(endpoints []*Endpoint) []*Endpoint {
	for _, endpoint := range endpoints {
		endpoint.dialects = append(endpoint.dialects, failures, llamaCppTimings, vllmMetrics)
		sets := []fields{{"model": (*reading).setModel}}
		for _, dialect := range endpoint.dialects {
			sets = append(sets, dialect.fields)
		}
		endpoint.query = jsonscan.Compile(sets...)
	}
	return endpoints
}
