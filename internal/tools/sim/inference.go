package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const maxBodyBytes = 128 << 20

var replyWords = strings.Fields("This reply is simulated and no model wrote it.")

// job is one inference request on its way through the server.
type job struct {
	Truth
	model           string
	prompt          []string
	maxTokens       int
	stream, usage   bool
	metaInfo        bool // it asked for SGLang's meta_info
	batch           *Batch
	prefill, decode time.Duration
}

func (s *Server) inference(d dialect) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		j := &job{model: s.options.Model, batch: s.options.Batch}
		j.ID, j.Arrival = r.Header.Get("X-Request-Id"), time.Now()
		if err := s.read(j, d, http.MaxBytesReader(w, r.Body, maxBodyBytes)); err != nil {
			writeError(w, http.StatusBadRequest, "invalid_request_error", err.Error())
			return
		}
		if j.InputTokens >= s.options.ContextSize {
			writeError(w, http.StatusBadRequest, "exceed_context_size_error",
				fmt.Sprintf("the prompt's %d tokens exceed the context size of %d", j.InputTokens, s.options.ContextSize))
			return
		}
		if s.engine != nil {
			s.answerInBatch(r.Context(), w, j, d)
		} else {
			s.answer(r.Context(), w, j, d)
		}
		j.End = time.Now()
		if s.options.OnTruth != nil {
			s.options.OnTruth(j.Truth)
		}
	}
}

func (s *Server) read(j *job, d dialect, from io.Reader) error {
	text, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	if !gjson.ValidBytes(text) {
		return errors.New("the body is not JSON")
	}
	body := gjson.ParseBytes(text)
	prompt := body.Get(d.promptField())
	if !prompt.Exists() {
		return fmt.Errorf("'%s' is required", d.promptField())
	}
	j.prompt = appendWords(nil, prompt)
	j.InputTokens = len(j.prompt)
	if _, generates := d.(streamer); !generates {
		return nil
	}
	asked := cmp.Or(body.Get("max_tokens").Int(), body.Get("max_completion_tokens").Int(), body.Get("n_predict").Int())
	j.maxTokens = min(cmp.Or(int(max(asked, 0)), s.options.MaxTokens), s.options.ContextSize-j.InputTokens)
	j.stream = body.Get("stream").Bool()
	j.usage = body.Get("stream_options.include_usage").Bool()
	j.metaInfo = body.Get("return_meta_info").Bool()
	return nil
}

// appendWords takes the text of a string, a list, a message or a part of one.
func appendWords(words []string, value gjson.Result) []string {
	switch {
	case value.IsArray():
		for _, item := range value.Array() {
			words = appendWords(words, item)
		}
		return words
	case value.IsObject():
		return appendWords(appendWords(words, value.Get("content")), value.Get("text"))
	default:
		return append(words, strings.Fields(value.String())...)
	}
}

func (s *Server) answer(ctx context.Context, w http.ResponseWriter, j *job, d dialect) {
	held := s.slots.acquire(ctx, j.prompt)
	if held == nil {
		j.Cancelled = true
		return
	}
	j.SlotStart = time.Now()
	j.CachedTokens = sharedPrefix(held.cached, j.prompt)
	held.cached = j.prompt

	var text strings.Builder
	emit := func(word string) { text.WriteString(word) }
	events, _ := d.(streamer)
	if j.stream {
		emit = func(word string) { streamToken(w, j, events, word) }
	}
	j.Cancelled = !s.generate(ctx, j, emit)
	s.count(j)
	s.slots.release(held)
	finish(w, j, d, text.String())
}

// finish sends the end of a stream, or the whole of a reply that is not one.
func finish(w http.ResponseWriter, j *job, d dialect, text string) {
	switch {
	case j.Cancelled:
	case j.stream:
		send(w, d.(streamer).closing(j))
	default:
		writeJSON(w, http.StatusOK, d.whole(j, text))
	}
}

// generate reports whether the client stayed to the end. The first token comes with the end of the
// prefill, and the rest keep to a schedule, so that a late timer does not slow the pace.
func (s *Server) generate(ctx context.Context, j *job, emit func(word string)) bool {
	if !pause(ctx, time.Duration(j.InputTokens-j.CachedTokens)*s.options.PrefillPerToken) {
		return false
	}
	j.Prefilled = time.Now()
	j.prefill = j.Prefilled.Sub(j.SlotStart)
	for j.OutputTokens < j.maxTokens {
		if !pause(ctx, time.Until(j.Prefilled.Add(time.Duration(j.OutputTokens)*s.options.TokenInterval))) {
			return false
		}
		j.decode = time.Since(j.Prefilled)
		emit(j.nextWord())
		j.OutputTokens++
	}
	return true
}

func (j *job) nextWord() string { return " " + replyWords[j.OutputTokens%len(replyWords)] }

func pause(ctx context.Context, length time.Duration) bool {
	if length > 0 {
		select {
		case <-time.After(length):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// streamToken sends the headers with the first token, unless they have left already.
func streamToken(w http.ResponseWriter, j *job, events streamer, word string) {
	text := events.token(j, word)
	if j.OutputTokens == 0 {
		w.Header().Set("Content-Type", "text/event-stream")
		text = events.opening(j) + text
		j.FirstToken = time.Now()
	}
	send(w, text)
}

// send ignores failure: a client that left shows in the request's context.
func send(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}
