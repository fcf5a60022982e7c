package dialect

import (
	"net/http"
	"strings"
)

// tokenUsage reads the counts of audio, image and decision routes, which name them as Responses does.
var tokenUsage = dialect{fields: fields{
	"usage.input_tokens":  (*reading).setInput,
	"usage.output_tokens": (*reading).setOutput,
}}

// audio reads transcriptions and speech in OpenAI's shape.
var audio = dialect{fields: fields{
	"text":  (*reading).weighWhole,
	"delta": (*reading).answer,
	"audio": func(r *reading, v value) { r.event.answer = r.event.answer || v.HasText() },
	"type": func(r *reading, v value) {
		r.Ended = r.Ended || v.Is("transcript.text.done") || v.Is("speech.audio.done")
	},
}}

var images = dialect{fields: fields{
	"data": func(r *reading, v value) {
		if v.IsObject() {
			r.size.images++
		}
	},
}}

func isMedia(header http.Header) bool {
	kind, _, _ := strings.Cut(header.Get("Content-Type"), "/")
	return kind == "audio" || kind == "image" || kind == "video"
}
