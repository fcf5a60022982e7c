package dialect

import (
	"net/http"
	"strconv"
	"time"

	"waitscope/internal/measure/known"
)

// tgi reads the native format of Text Generation Inference, which DJL Serving also speaks.
var tgi = dialect{fields: fields{
	"token.text":               (*reading).answer,
	"token.special":            func(r *reading, v value) { r.event.special = v.Is("true") },
	"generated_text":           func(r *reading, v value) { r.Ended = r.Ended || v.IsString(); r.weighWhole(v) },
	"details.finish_reason":    (*reading).setFinishReason,
	"details.generated_tokens": (*reading).setOutput,
	"details.input_length":     func(r *reading, v value) { r.setInput(v); r.event.inputLength = true },
}, settle: func(r *reading) { r.event.answer = r.event.answer && !r.event.special }}

// readTGIHeaders takes what TGI states in the headers of a reply that is not streamed.
func (r *reading) readTGIHeaders(header http.Header) {
	number := func(name string) (n known.Value[int64]) {
		if text := header[name]; len(text) > 0 {
			parsed, err := strconv.ParseUint(text[0], 10, 32)
			n.V, n.OK = int64(parsed), err == nil
		}
		return n
	}
	queue := number("X-Queue-Time")
	r.Work.Queue = scaled(float64(queue.V), queue.OK, time.Millisecond)
	r.Input, r.Output = number("X-Prompt-Tokens"), number("X-Generated-Tokens")
}
