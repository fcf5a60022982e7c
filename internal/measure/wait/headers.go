package wait

import (
	"time"

	"waitscope/internal/measure/known"
)

// Below these, a request's headers cannot be told from its arrival or from its first event.
const (
	tellingQueue   = 100 * time.Millisecond
	tellingPrefill = 50 * time.Millisecond
)

// HeadersMarkStart judges, from a stream that stated its work, whether the server sends a stream's
// headers when its slot starts. llama.cpp has sent them at once, with the first event, and at that
// start, and a build's number is not always stated. The times are counted from the sending.
func HeadersMarkStart(headers, firstEvent, queue, prefill time.Duration) known.Value[bool] {
	withFirstEvent := firstEvent-headers < prefill/2
	atOnce := headers < queue/2
	switch {
	case prefill >= tellingPrefill && withFirstEvent, queue >= tellingQueue && atOnce:
		return known.Of(false)
	case prefill >= tellingPrefill && queue >= tellingQueue:
		return known.Of(true)
	}
	return known.Value[bool]{}
}
