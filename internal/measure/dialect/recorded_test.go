package dialect

import "testing"

// These were recorded from SGLang 1.0.1, with --enable-metrics.
func TestSGLangsOwnReplies(t *testing.T) {
	for _, c := range []struct{ file, path, want string }{
		{"chat", chatPath, "model=tiny in=4 out=3 finish=length"},
		{"chat-stream", chatPath, "AAA model=tiny finish=length ended"},
		{"chat-stream-usage", chatPath, "AAA model=tiny in=4 out=3 finish=length ended"},
		{"completions-stream", "/v1/completions", "AAA model=tiny finish=length ended"},
		{"generate", "/generate", "in=2 cached=1 out=3 retracted=0 queue=8ms prefill=15ms decode=24ms finish=length"},
		{"generate-stream", "/generate",
			"AAA in=2 cached=1 out=3 retracted=0 queue=4ms prefill=18ms decode=28ms finish=length ended"},
		{"responses", "/v1/responses", "model=tiny in=3 cached=2 out=3 finish=max_output_tokens"},
		{"responses-stream", "/v1/responses", "AAA model=tiny in=3 cached=2 out=3 finish=max_output_tokens ended"},
		{"messages", "/v1/messages", "model=tiny in=4 out=3 finish=max_tokens"},
		{"messages-stream", "/v1/messages", "AAA model=tiny in=4 out=3 finish=max_tokens ended"},
		{"ollama-chat-stream", "/api/chat", "AA model=tiny finish=stop ended"},
		{"error-context", chatPath, "failed=BadRequestError"},
		{"error-embeddings", "/v1/embeddings", "failed=BadRequestError"},
	} {
		t.Run(c.file, func(t *testing.T) { expectCapture(t, "sglang/"+c.file, c.path, c.want) })
	}
}

// These were recorded from DJL Serving 0.36.0, with a rolling batch.
func TestDJLsOwnReplies(t *testing.T) {
	for _, c := range []struct{ file, path, want string }{
		{"chat", chatPath, "in=4 out=3 finish=length"},
		{"chat-stream", chatPath, "AAA finish=length ended"},
		{"chat-stream", "/invocations", "AAA as=chat finish=length ended"},
		{"native", "/invocations", "out=3 finish=length"},
		{"native-stream", "/invocations", "AAA ended"},
		{"native-sse", "/invocations", "AAA out=3 finish=length ended"},
		{"error-404", "/invocations", "failed=ModelNotFoundException"},
		{"error-424", "/invocations", "failed="},
	} {
		t.Run(c.file, func(t *testing.T) { expectCapture(t, "djl/"+c.file, c.path, c.want) })
	}
}
