package dialect

import (
	"waitscope/internal/measure/dialect/jsonscan"
	"waitscope/internal/measure/known"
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

	endpoint        *Endpoint
	scanner         jsonscan.Scanner[Request]
	asksUsage       bool
	size            int64
	attachments     int64
	attachmentBytes int64
}

var requestQuery = jsonscan.Compile(jsonscan.Fields[Request]{
	"model": func(r *Request, v value) { r.Model = v.Text() },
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
})

// NewRequest starts on the body of a request to e.
func (e *Endpoint) NewRequest() *Request {
	r := &Request{endpoint: e}
	r.scanner.Start(requestQuery, r)
	return r
}

func (r *Request) attach(v value) {
	if v.HasText() {
		r.attachments++
		r.attachmentBytes += int64(v.Size())
	}
}

// Feed reads the next piece of the body.
func (r *Request) Feed(p []byte) {
	r.size += int64(len(p))
	for len(p) > 0 {
		var ended bool
		if p, ended = r.scanner.Scan(p); ended {
			r.Stream = r.Stream.Or(known.Of(r.endpoint.streamsByDefault))
		}
	}
}

// EstimatedTokens guesses the size of the prompt, for a reply that never states it.
func (r *Request) EstimatedTokens() int64 {
	if r.scanner.Unfinished() && r.endpoint.freeForm {
		return tokensPerAttachment // an uploaded file
	}
	return textTokens(r.size-r.attachmentBytes) + r.attachments*tokensPerAttachment
}

// EstimateOutput guesses the tokens in a whole reply of this size. Past the cap it is taken for
// audio, an image or log probabilities.
func EstimateOutput(bytes int64) int64 { return min(textTokens(bytes), maxEstimatedOutput) }

func textTokens(bytes int64) int64 { return (bytes + bytesPerToken - 1) / bytesPerToken }
