package dialect

import (
	"fmt"
	"testing"
)

// These were recorded from vLLM 0.35.0, with --enable-per-request-metrics and --enable-prompt-tokens-details.
func TestVLLMsOwnReplies(t *testing.T) {
	for _, c := range []struct{ file, path, want string }{
		{"chat", chatPath, "model=tiny in=22 cached=0 out=3 queue=0s prefill=7ms decode=17ms finish=length"},
		{"chat-stream", chatPath, "AAA model=tiny finish=length ended"},
		{"chat-stream-usage", chatPath, "AAA model=tiny in=22 cached=16 out=3 queue=0s prefill=7ms decode=18ms finish=length ended"},
		{"chat-stream-two", chatPath, "AAAAAA model=tiny in=22 cached=0 out=6 finish=length ended"},
		{"completions-stream", "/v1/completions", "AAA model=tiny in=2 cached=0 out=3 queue=0s prefill=26ms decode=53ms finish=length ended"},
		{"responses", "/v1/responses", "model=tiny in=4 cached=0 out=3 queue=0s prefill=26ms decode=52ms finish=max_output_tokens"},
		{"responses-stream", "/v1/responses", "AA model=tiny in=4 cached=0 out=3 queue=0s prefill=26ms decode=57ms finish=max_output_tokens ended"},
		{"messages", "/v1/messages", "model=tiny in=22 cached=16 out=3 finish=max_tokens"},
		{"messages-stream", "/v1/messages", "AAA model=tiny in=22 cached=16 out=3 finish=max_tokens ended"},
		{"error-404", chatPath, "failed=NotFoundError"},
		{"error-context", chatPath, "failed=BadRequestError"},
	} {
		t.Run(c.file, func(t *testing.T) { expectCapture(t, "vllm/"+c.file, c.path, c.want) })
	}
}

func TestTheLongestGenerationSetsThePace(t *testing.T) {
	for _, c := range []struct {
		indexes []int // of each token event
		want    float64
	}{
		{[]int{0, 0, 0, 0}, 4},
		{[]int{0, 1, 0, 1}, 2},
		{[]int{0, 0, 0, 1}, 3},
		{[]int{0, 2, 1, 2, 2, 2, 1, 2}, 5},
		{[]int{0, 0, 1000, 1001}, 2},
	} {
		watch := endpointAt(chatPath).Watch(typed(sse), func(bool) {})
		for _, index := range c.indexes {
			watch.Feed([]byte(events(fmt.Sprintf(`{"choices":[{"index":%d,"delta":{"content":"hi"}}]}`, index))))
		}
		if got := watch.Facts().Longest(int64(len(c.indexes))); got != c.want {
			t.Errorf("%v: the longest has %v tokens, want %v", c.indexes, got, c.want)
		}
	}
}
