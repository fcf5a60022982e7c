// Package dialect knows the inference APIs: which paths they have, and what their requests and
// replies say. It keeps figures and short names, never generated text.
package dialect

import (
	"waitscope/internal/forward/apierror"
	"waitscope/internal/measure/dialect/jsonscan"
)

// Endpoint is a family of inference paths that share an operation and a reply format.
type Endpoint struct {
	Operation string
	Paths     []string       // patterns of the access table, for POST
	Generates bool           // it has a decode phase
	Stores    bool           // the server may keep its response, and may make it in the background
	API       apierror.Shape // of its errors

	streamsByDefault bool
	templated        bool // the server puts the prompt in a chat template
	takesUsageOption bool // stream_options.include_usage
	freeForm         bool // its replies may follow no dialect, and so may have no last event
	dialects         []dialect
	query            *jsonscan.Query[reading]
}

// Endpoints lists every path that runs a model. Where servers share a path but not a format, the
// reply is read in each dialect at once; their field names do not clash.
var Endpoints = compile([]*Endpoint{
	{
		Operation: "chat", Paths: []string{"/v1/chat/completions", "/chat/completions"},
		Generates: true, takesUsageOption: true, dialects: []dialect{openAI, sglangChat},
	},
	{Operation: "chat", Paths: []string{"/v1/chat/completions/batch"}, Generates: true, dialects: []dialect{openAI}},
	{
		Operation: "chat", Paths: []string{"/v1/responses", "/responses", "/v1/responses/compact"},
		Generates: true, Stores: true, templated: true, dialects: []dialect{responses},
	},
	{
		Operation: "chat", Paths: []string{"/v1/messages"},
		Generates: true, API: apierror.Anthropic, dialects: []dialect{anthropic},
	},
	{
		Operation: "chat", Paths: []string{"/api/chat"},
		Generates: true, API: apierror.Ollama, streamsByDefault: true, dialects: []dialect{ollama, openAI},
	},
	{Operation: "chat", Paths: []string{"/cohere/v2/chat"}, Generates: true, API: apierror.Flat, dialects: []dialect{cohereChat}},
	{
		Operation: "text_completion", Paths: []string{"/v1/completions"},
		Generates: true, takesUsageOption: true, dialects: []dialect{openAI},
	},
	{
		Operation: "text_completion", Paths: []string{"/inference/v1/generate"},
		Generates: true, dialects: []dialect{openAI, tokenIDs},
	},
	{
		Operation: "text_completion", Paths: []string{"/completion", "/completions", "/infill"},
		Generates: true, dialects: []dialect{llamaCppNative, openAI},
	},
	{
		Operation: "text_completion", Paths: []string{"/api/generate"},
		Generates: true, API: apierror.Ollama, streamsByDefault: true, templated: true, dialects: []dialect{ollama},
	},
	{Operation: "text_completion", Paths: []string{"/generate", "/"}, Generates: true, dialects: []dialect{sglang, tgi}},
	{
		Operation: "text_completion", Paths: []string{"/generate_stream"},
		Generates: true, API: apierror.TGI, streamsByDefault: true, dialects: []dialect{tgi},
	},
	{
		Operation: "text_completion",
		Paths:     []string{"/invocations", "/predictions/{model}", "/predictions/{model}/{version}", "/models/{model}/invoke"},
		Generates: true, API: apierror.Flat, freeForm: true, dialects: []dialect{openAI, tgi, djl},
	},
	{
		Operation: "embeddings", Paths: []string{"/v1/embeddings", "/embeddings", "/embedding", "/encode", "/pooling", "/v2/embed"},
		dialects: []dialect{openAI, sglang, cohereMeta},
	},
	{Operation: "embeddings", Paths: []string{"/api/embed", "/api/embeddings"}, API: apierror.Ollama, dialects: []dialect{ollama}},
	{
		Operation: "rerank",
		Paths: []string{
			"/v1/rerank", "/v2/rerank", "/rerank", "/v1/reranking", "/reranking", "/v1/score", "/score", "/generative_scoring",
		},
		dialects: []dialect{openAI, sglang, cohereMeta},
	},
	{
		Operation: "classify", Paths: []string{"/classify", "/v1/classify", "/v1/systemone", "/v1/decisions"},
		dialects: []dialect{openAI, sglang, tokenUsage},
	},
	{
		Operation: "audio",
		Paths:     []string{"/v1/audio/transcriptions", "/audio/transcriptions", "/v1/audio/translations", "/v1/audio/speech"},
		Generates: true, freeForm: true, dialects: []dialect{openAI, audio, tokenUsage},
	},
	{
		Operation: "image", Paths: []string{"/v1/images/generations", "/v1/images/edits"},
		Generates: true, freeForm: true, dialects: []dialect{images, tokenUsage},
	},
})

// TakesOnlyJSON reports whether a request to e cannot be a form or a file.
func (e *Endpoint) TakesOnlyJSON() bool { return !e.freeForm }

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
