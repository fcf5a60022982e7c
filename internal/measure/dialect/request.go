package dialect

import (
	"net/http"

	"waitscope/internal/measure/dialect/jsonscan"
	"waitscope/internal/measure/known"
	"waitscope/internal/measure/prefix"
)

const (
	bytesPerToken       = 4 // of English text, roughly
	tokensPerAttachment = 1000
	maxEstimatedOutput  = 16_000
)

// Request reads an inference request's body as it passes.
type Request struct {
	Model  string
	Stream known.Value[bool] // known once the body has said so, or has ended
	// PreviousResponse and InSession say that the request needs state which one server holds.
	PreviousResponse string
	InSession        bool

	endpoint        *Endpoint
	scanner         jsonscan.Scanner[Request]
	encoded         *encodedBody // nil for plain JSON
	isForm          bool
	asksUsage       bool
	size            int64
	attachments     int64
	attachmentBytes int64

	preamble, turns prefix.Text // a template puts the first before the second, whatever the body's order
	inputs, choices int
}

var requestQuery = jsonscan.Compile(jsonscan.Fields[Request]{
	"model": (*Request).setModel,
	"Model": (*Request).setModel, // Ollama takes any case
	"name": func(r *Request, v value) {
		if r.endpoint == NotInference && r.Model == "" { // older clients of Ollama's /api/show
			r.setModel(v)
		}
	},
	"previous_response_id": func(r *Request, v value) { r.PreviousResponse = v.Text() },
	"session_params":       func(r *Request, v value) { r.InSession = v.IsObject() },
	"stream": func(r *Request, v value) {
		if v.Is("true") || v.Is("false") {
			r.Stream = known.Of(v.Is("true"))
		}
	},
	"stream_options.include_usage": func(r *Request, v value) { r.asksUsage = v.Is("true") },

	"images":                            (*Request).attach,
	"image_data":                        (*Request).attach,
	"input.content.image_url":           (*Request).attach,
	"messages.images":                   (*Request).attach,
	"messages.content.image_url.url":    (*Request).attach,
	"messages.content.input_audio.data": (*Request).attach,
	"messages.content.source.data":      (*Request).attach,

	"n":         (*Request).setChoices,
	"n_cmpl":    (*Request).setChoices,
	"prompt":    (*Request).countInput,
	"input":     (*Request).countInput,
	"content":   (*Request).countInput,
	"text":      (*Request).countInput,
	"documents": (*Request).countInput,
}).OnText(func(r *Request, p []byte) { r.preamble.Add(p) },
	"system", "system.text", "instructions", "tools.name", "tools.description", "tools.function.name", "tools.function.description",
).OnText(func(r *Request, p []byte) { r.turns.Add(p) },
	"prompt", "inputs", "text", "input", "input.content", "input.content.text", "input.output", "input.arguments",
	"messages.content", "messages.content.text", "messages.content.content", "messages.content.content.text",
	"messages.tool_calls.function.arguments",
)

// NotInference reads the bodies of requests that run no model but may name one.
var NotInference = new(Endpoint)

// NewRequest starts on the body of a request to e that has these headers. It ends with Close.
func (e *Endpoint) NewRequest(header http.Header) *Request {
	r := &Request{endpoint: e}
	r.scanner.Start(requestQuery, r)
	r.encoded = newEncodedBody(r, header)
	return r
}

// Close says that no more of the body will come. It may be called more than once.
func (r *Request) Close() {
	if r.encoded != nil {
		r.encoded.stop()
	}
}

func (r *Request) setModel(v value) { r.Model = v.Text() }

func (r *Request) attach(v value) {
	if v.HasText() {
		r.attachments++
		r.attachmentBytes += int64(v.Size())
	}
}

// maxTasks is above what any server takes in one request.
const maxTasks = 1 << 16

func (r *Request) setChoices(v value) { r.choices = int(min(count(v).V, maxTasks)) }

func (r *Request) countInput(v value) {
	if v.IsString() {
		r.inputs++
	}
}

// Tasks returns as how many requests the server's gauges count this one: one for each generation or input.
func (r *Request) Tasks() int {
	return min(max(1, r.choices)*max(1, min(r.inputs, maxTasks)), maxTasks)
}

// Size returns how many bytes have been read.
func (r *Request) Size() int64 { return r.size }

// Prompt returns the marks of the prompt's text for a model. It has none unless the request is for
// one generation.
func (r *Request) Prompt(model string) prefix.Prompt {
	if !r.endpoint.Generates || r.inputs > 1 {
		return prefix.Prompt{}
	}
	return prefix.Join(model, &r.preamble, &r.turns)
}

// Feed reads the next piece of the body.
func (r *Request) Feed(p []byte) {
	if r.encoded != nil {
		r.encoded.feed(p)
	} else {
		r.scan(p)
	}
}

func (r *Request) scan(p []byte) {
	r.size += int64(len(p))
	for len(p) > 0 {
		var ended bool
		p, ended = r.scanner.Scan(p)
		if ended {
			r.Stream = r.Stream.Or(known.Of(r.endpoint.streamsByDefault))
		}
	}
}

// EstimatedTokens guesses the size of the prompt, for a reply that never states it.
func (r *Request) EstimatedTokens() int64 {
	if !r.isForm && r.scanner.Unfinished() && r.endpoint.freeForm {
		return tokensPerAttachment // an uploaded file
	}
	return textTokens(r.size-r.attachmentBytes) + r.attachments*tokensPerAttachment
}

// EstimateOutput guesses the tokens in a whole reply of this size. Past the cap it is taken for
// audio, an image or log probabilities.
func EstimateOutput(bytes int64) int64 { return min(textTokens(bytes), maxEstimatedOutput) }

func textTokens(bytes int64) int64 { return (bytes + bytesPerToken - 1) / bytesPerToken }
