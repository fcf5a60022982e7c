package proxy_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

// sample is a text with the count that SmolLM2's tokenizer gave. ¦ stands between its tokens, except
// where several make one character.
type sample struct {
	Name, Text string
	Tokens     int64
	Tekken     int64 // the count with Mistral's vocabulary of 131,072 tokens
}

func readSamples(t *testing.T) []sample {
	var samples []sample
	if content, err := os.ReadFile("testdata/tokenized.json"); err != nil || json.Unmarshal(content, &samples) != nil {
		t.Fatal("the samples cannot be read", err)
	}
	return samples
}

func (s sample) plain() string { return strings.ReplaceAll(s.Text, "¦", "") }

// What SmolLM2's chat template adds, by its tokenizer.
const (
	messageTokens       = 5
	defaultSystemTokens = 21
	replyStartTokens    = 4
)

// wireFormat is a dialect. In its texts, $ stands for a JSON string or a list of items.
type wireFormat struct {
	path, request, item string
	chat                bool
	whole, event, last  string // a reply without counts, and a stream's events
}

var wireFormats = []wireFormat{
	{
		chatPath, `{"model":"org/some-model","temperature":0.7,"messages":[$]}`, `{"role":"user","content":$}`, true,
		`{"id":"chatcmpl-0123456789","choices":[{"index":0,"message":{"role":"assistant","content":$},"finish_reason":"stop"}]}`,
		`{"choices":[{"delta":{"content":$}}]}`, "[DONE]",
	},
	{
		"/v1/messages", `{"max_tokens":1024,"messages":[$]}`,
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_0123456789","content":[{"type":"text","text":$}]}]}`,
		true, `{"type":"message","content":[{"type":"text","text":$}]}`, `{"delta":{"text":$}}`, `{"type":"message_stop"}`,
	},
	{
		"/v1/responses", `{"store":false,"input":[$]}`, `{"role":"user","content":[{"type":"input_text","text":$}]}`, true,
		`{"output":[{"content":[{"text":$}]}]}`, `{"delta":$}`, `{"type":"response.completed"}`,
	},
	{
		"/api/chat", `{"options":{"seed":1},"messages":[$]}`, `{"role":"user","content":$}`, true,
		`{"message":{"content":$},"done":true}`, `{"message":{"content":$}}`, `{"done":true}`,
	},
	{
		"/cohere/v2/chat", `{"messages":[$]}`, `{"role":"user","content":$}`, true,
		`{"message":{"content":[{"text":$}]}}`, `{"delta":{"message":{"content":{"text":$}}}}`, `{"type":"message-end"}`,
	},
	{"/api/generate", `{"prompt":$}`, "", true, `{"response":$,"done":true}`, `{"response":$}`, `{"done":true}`},
	{"/v1/completions", `{"model":"m","prompt":[$]}`, "$", false, `{"choices":[{"text":$}]}`, `{"choices":[{"text":$}]}`, "[DONE]"},
	{"/completion", `{"samplers":["top_k","min_p"],"prompt":$}`, "", false, `{"content":$}`, `{"content":$}`, `{"stop":true}`},
	{"/infill", `{"input_prefix":$,"input_suffix":""}`, "", false, `{"content":$}`, `{"content":$}`, `{"stop":true}`},
	{"/generate", `{"inputs":$}`, "", false, `{"generated_text":$}`, `{"token":{"text":$}}`, `{"generated_text":""}`},
	{"/invocations", `{"inputs":$}`, "", false, `{"generated_text":$}`, `{"token":{"text":$}}`, `{"generated_text":""}`},
	{path: "/generate", request: `{"text":[$],"sampling_params":{"max_new_tokens":0}}`, item: "$", whole: `{"generated_text":""}`},
	{path: "/v1/embeddings", request: `{"encoding_format":"base64","input":[$]}`, item: "$", whole: "{}"},
	{path: "/api/embed", request: `{"input":[$]}`, item: "$", whole: "{}"},
	{path: "/rerank", request: `{"query":"","texts":[$]}`, item: "$", whole: "[]"},
}

// quote writes a JSON string, with only ASCII if asked, as Python does.
func quote(text string, ascii bool) string {
	encoded, _ := json.Marshal(text)
	if !ascii {
		return string(encoded)
	}
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(string(encoded))) {
		if unit < 0x80 {
			out.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func put(format, text string) string { return strings.Replace(format, "$", text, 1) }

func (f wireFormat) prompt(texts []sample, ascii bool) (body string, tokens int64) {
	var items []string
	if f.item == "" {
		texts, f.item = texts[:1], "$"
	}
	for _, text := range texts {
		items, tokens = append(items, put(f.item, quote(text.plain(), ascii))), tokens+text.Tokens
	}
	if f.chat {
		tokens += defaultSystemTokens + messageTokens*int64(len(texts)) + replyStartTokens
	}
	return put(f.request, strings.Join(items, ",")), tokens
}

// stream puts this many tokens in each event.
func (f wireFormat) stream(text sample, perEvent int, ascii bool) string {
	var events []string
	for pieces := range slices.Chunk(strings.Split(text.Text, "¦"), perEvent) {
		events = append(events, put(f.event, quote(strings.Join(pieces, ""), ascii)))
	}
	return sse(append(events, f.last)...)
}

func TestAnEstimatedChargeIsBetweenHalfAndDoubleTheTrueCount(t *testing.T) {
	samples := readSamples(t)
	answers := make(chan http.HandlerFunc, 1)
	r := newRig(t, func(w http.ResponseWriter, r *http.Request) { (<-answers)(w, r) })
	random := rand.New(rand.NewPCG(3, 4))
	pick := func() sample { return samples[random.IntN(len(samples))] }
	lowest, highest := 1.0, 1.0
	for range 1500 {
		format, ascii := wireFormats[random.IntN(len(wireFormats))], random.IntN(2) == 0
		texts := slices.Repeat([]sample{pick()}, []int{1, 1, 3, 200}[random.IntN(4)])
		for range random.IntN(2) * random.IntN(5) {
			texts = append(texts, pick())
		}
		body, want := format.prompt(texts, ascii)
		output, perEvent := pick(), []int{0, 1, 1, 3, 8, 1000}[random.IntN(6)]
		switch {
		case format.event == "":
			output = sample{}
			answers <- replies(jsonType, format.whole)
		case perEvent == 0:
			answers <- replies(jsonType, put(format.whole, quote(output.plain(), ascii)))
		default:
			answers <- replies(sseType, format.stream(output, perEvent, ascii))
		}
		want += output.Tokens
		r.do(http.MethodPost, format.path, body, "Content-Type", jsonType)
		got := receive(t, r.keys["alice"].charges)
		ratio := float64(got) / float64(want)
		lowest, highest = min(lowest, ratio), max(highest, ratio)
		if ratio < 0.5 || ratio > 2 {
			t.Errorf("%s, %d texts from %s, answered in %s with %d tokens an event: charged %d for %d",
				format.path, len(texts), texts[0].Name, output.Name, perEvent, got, want)
		}
	}
	t.Logf("charges ran from %.2f to %.2f times the true count", lowest, highest)
}

func TestTheEstimateHoldsForALargeVocabulary(t *testing.T) {
	r := newRig(t, replies(jsonType, "{}"))
	for _, text := range readSamples(t) {
		r.do(http.MethodPost, "/v1/embeddings", `{"input":`+quote(text.plain(), false)+"}", "Content-Type", jsonType)
		most := 2.0
		if text.Name == "korean" { // SmolLM2 needs over four times these tokens, so no estimate is within double of both
			most = 2.2
		}
		if ratio := float64(receive(t, r.keys["alice"].charges)) / float64(text.Tekken); ratio < 0.5 || ratio > most {
			t.Errorf("%s was charged %.2f times its count", text.Name, ratio)
		}
	}
}
