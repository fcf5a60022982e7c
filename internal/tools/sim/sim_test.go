package sim

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func call(ctx context.Context, s *Server, method, path, body string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	reply := httptest.NewRecorder()
	s.ServeHTTP(reply, request)
	return reply
}

func TestSlotsGoInOrderOfArrivalAndAreFreedWhenTheClientLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		truths := make(chan Truth, 4)
		s := New(Options{PrefillPerToken: time.Second, TokenInterval: time.Second, OnTruth: func(truth Truth) { truths <- truth }})
		start := time.Now()
		for id, patience := range []time.Duration{time.Hour, 2500 * time.Millisecond, 7500 * time.Millisecond, time.Hour} {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			body := fmt.Sprintf(`{"prompt":"own%d prompt","max_tokens":4,"stream":true}`, id)
			go call(ctx, s, "POST", "/v1/completions", body, "X-Request-Id", fmt.Sprint(id))
			synctest.Wait()
		}
		if page := call(t.Context(), s, "GET", "/metrics", "").Body.String(); !strings.Contains(page, "llamacpp:requests_deferred 3\n") {
			t.Errorf("no queue of 3 in:\n%s", page)
		}
		if got := call(t.Context(), s, "GET", "/slots?fail_on_no_slot=1", "").Code; got != http.StatusServiceUnavailable {
			t.Errorf("a full server's probe got %d", got)
		}
		at := func(moment time.Time) string {
			if moment.IsZero() {
				return "never"
			}
			return moment.Sub(start).String()
		}
		for _, want := range []string{"1 never never 2.5s 0 true", "0 0s 2s 5s 4 false", "2 5s 7s 7.5s 1 true", "3 7.5s 9.5s 12.5s 4 false"} {
			truth := <-truths
			got := fmt.Sprintf("%s %s %s %s %d %t", truth.ID, at(truth.SlotStart), at(truth.FirstToken), at(truth.End), truth.OutputTokens, truth.Cancelled)
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		if page := call(t.Context(), s, "GET", "/metrics", "").Body.String(); !strings.Contains(page, "llamacpp:tokens_predicted_total 8\n") {
			t.Errorf("the counter should hold the finished requests' 8 tokens:\n%s", page)
		}
	})
}

func TestReplies(t *testing.T) {
	const hello = `"messages":[{"role":"user","content":[{"type":"text","text":"hello there"}]}],"max_tokens":2`
	for _, c := range []struct {
		path, body  string
		status      int
		want, lacks string
	}{
		{"/v1/chat/completions", `{` + hello + `}`, 200, `"content":" This reply"`, "data:"},
		{"/v1/chat/completions", `{` + hello + `,"stream":true}`, 200, `"predicted_n":2`, "usage"},
		{"/v1/chat/completions", `{` + hello + `,"stream":true,"stream_options":{"include_usage":true}}`, 200, `"total_tokens":4`, "error"},
		{"/v1/messages", `{` + hello + `,"stream":true}`, 200, "event: message_stop", "timings"},
		{"/v1/messages", `{` + hello + `}`, 200, `"output_tokens":2`, "timings"},
		{"/v1/embeddings", `{"input":["a b","c"],"stream":true}`, 200, `"prompt_tokens":3`, "data: "},
		{"/v1/chat/completions", `{}`, 400, "'messages' is required", "choices"},
		{"/v1/completions", `{"prompt":"` + strings.Repeat("a ", 4096) + `"}`, 400, "exceed_context_size_error", "choices"},
	} {
		s := New(Options{Key: "secret"})
		if got := call(t.Context(), s, "POST", c.path, c.body).Code; got != http.StatusUnauthorized {
			t.Errorf("%s without the key: %d", c.path, got)
		}
		reply := call(t.Context(), s, "POST", c.path, c.body, "Authorization", "Bearer secret")
		if text := reply.Body.String(); reply.Code != c.status || !strings.Contains(text, c.want) || strings.Contains(text, c.lacks) {
			t.Errorf("%s: got %d %s\nwant %d with %q and without %q", c.path, reply.Code, text, c.status, c.want, c.lacks)
		}
	}
}

func TestPrefixCache(t *testing.T) {
	var last Truth
	s := New(Options{Slots: 2, OnTruth: func(truth Truth) { last = truth }})
	for _, c := range []struct {
		prompt string
		cached int
	}{{"a b c d", 0}, {"a b c d", 3}, {"a b x y", 2}, {"z b x y", 0}} {
		call(t.Context(), s, "POST", "/v1/completions", `{"prompt":"`+c.prompt+`"}`)
		if last.CachedTokens != c.cached {
			t.Errorf("%q: %d tokens cached, want %d", c.prompt, last.CachedTokens, c.cached)
		}
	}
}
