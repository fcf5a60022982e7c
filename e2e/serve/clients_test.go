package serve_test

import (
	"errors"
	"net/http"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"

	"waitscope/e2e/internal/rig"
)

func anthropicClient(p *rig.Proxy, key string) *anthropic.Client {
	client := anthropic.NewClient(
		anthropicoption.WithoutEnvironmentDefaults(), anthropicoption.WithBaseURL(p.URL),
		anthropicoption.WithAPIKey(key), anthropicoption.WithMaxRetries(0),
	)
	return &client
}

func messageParams(tokens int64) anthropic.MessageNewParams {
	return anthropic.MessageNewParams{
		Model: rig.Model, MaxTokens: tokens,
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("the queue"))},
	}
}

func streamMessage(t *testing.T, p *rig.Proxy, tokens int64) (message anthropic.Message) {
	t.Helper()
	stream := anthropicClient(p, rig.ClientKey).Messages.NewStreaming(t.Context(), messageParams(tokens))
	defer stream.Close()
	for stream.Next() {
		rig.Must(t, message.Accumulate(stream.Current()))
	}
	rig.Must(t, stream.Err())
	if message.Usage.OutputTokens != tokens || len(message.Content) == 0 || message.Content[0].Text == "" {
		t.Fatalf("want %d tokens of text, got %+v", tokens, message)
	}
	return message
}

func TestAnthropicClient(t *testing.T) {
	p := inFront(t, rig.StartLlama(t, rig.ServerOptions{}))
	whole, err := anthropicClient(p, rig.ClientKey).Messages.New(t.Context(), messageParams(7))
	rig.Must(t, err)
	streamed := streamMessage(t, p, 11)
	for i, record := range p.Inferences(2) {
		usage := []anthropic.Usage{whole.Usage, streamed.Usage}[i]
		checkRecord(t, record, fields{
			"outcome": "ok", "key": "default", "stream": i == 1,
			"input_tokens": usage.InputTokens + usage.CacheReadInputTokens, "output_tokens": usage.OutputTokens,
		})
	}
	_, err = anthropicClient(p, "not-a-key").Messages.New(t.Context(), messageParams(1))
	if refusal, ok := errors.AsType[*anthropic.Error](err); !ok || refusal.StatusCode != http.StatusUnauthorized {
		t.Errorf("a wrong key got %v", err)
	}
}

func TestOpenAIClientWaitsOutA429(t *testing.T) {
	p := inFront(t, rig.StartLlama(t, rig.ServerOptions{}))
	var refusals []time.Duration
	var refusedAt time.Time
	watch := func(request *http.Request, next option.MiddlewareNext) (*http.Response, error) {
		if len(refusals) > 0 && time.Since(refusedAt) < refusals[0]-time.Second {
			t.Errorf("the client came back after %v, not %v", time.Since(refusedAt), refusals[0])
		}
		response, err := next(request)
		if err == nil && response.StatusCode == http.StatusTooManyRequests {
			seconds, err := strconv.Atoi(response.Header.Get("Retry-After"))
			rig.Must(t, err)
			refusals, refusedAt = append(refusals, time.Duration(seconds)*time.Second), time.Now()
		}
		return response, err
	}
	key := p.NewKey("limited", "--requests-per-minute=15")
	client := openAIClient(p, option.WithAPIKey(key), option.WithMaxRetries(1), option.WithMiddleware(watch))
	sent := 0
	for ; len(refusals) == 0 && sent < 100; sent++ {
		_, err := client.Chat.Completions.New(t.Context(), chatParams(1))
		rig.Must(t, err) // its one retry is enough only if Retry-After is true
	}
	if len(refusals) != 1 {
		t.Fatalf("%d of %d requests were refused, want one", len(refusals), sent)
	}
	records := p.Inferences(sent + 1)
	checkRecord(t, records[sent-1], fields{"outcome": "rejected", "status": 429, "key": "limited"})
	checkRecord(t, records[sent], fields{"outcome": "ok", "key": "limited"})

	_, err := openAIClient(p, option.WithAPIKey("not-a-key")).Models.List(t.Context())
	if refusal, ok := errors.AsType[*openai.Error](err); !ok || refusal.StatusCode != http.StatusUnauthorized || refusal.Message == "" {
		t.Errorf("a wrong key got %v", err)
	}
}

// runNode runs a script of testdata where npm's clients are, and returns the JSON that it prints.
func runNode(t *testing.T, script string, p *rig.Proxy) gjson.Result {
	t.Helper()
	source, err := os.ReadFile("testdata/" + script)
	rig.Must(t, err)
	return gjson.Parse(rig.Output(t, rig.Command{
		Path: "node", Args: []string{"--input-type=module", "--eval", string(source)},
		Dir: rig.PartFile(t, "node/node_modules") + "/..",
		Env: []string{"PROXY_URL=" + p.URL, "PROXY_KEY=" + rig.ClientKey},
	}))
}

// checkCalls compares the Records with what a script's calls saw.
func checkCalls(t *testing.T, p *rig.Proxy, seen gjson.Result, count int) {
	t.Helper()
	calls := seen.Get("calls").Array()
	if len(calls) != count || seen.Get("wrongKey").Int() != http.StatusUnauthorized {
		t.Fatalf("the client saw %s", seen)
	}
	for i, record := range p.Inferences(count)[:count] {
		want := fields{"outcome": "ok", "key": "default"}
		for name, value := range calls[i].Map() {
			want[name] = value.String()
		}
		checkRecord(t, record, want)
	}
}

func TestNodeOpenAIClient(t *testing.T) {
	p := inFront(t, rig.StartLlama(t, rig.ServerOptions{}))
	checkCalls(t, p, runNode(t, "openai.mjs", p), 3)
}

func TestNodeOllamaClient(t *testing.T) {
	p := inFront(t, rig.StartOllama(t, rig.ServerOptions{}))
	checkCalls(t, p, runNode(t, "ollama.mjs", p), 2)
}
