package sim

import (
	"encoding/json"
	"fmt"
	"maps"
)

// dialect is the shape of one route's request and reply.
type dialect interface {
	promptField() string
	whole(j *job, text string) object
}

// streamer is a dialect that generates text, and so can stream it.
type streamer interface {
	opening(j *job) string
	token(j *job, word string) string
	closing(j *job) string
}

const done = "data: [DONE]\n\n"

func data(value object) string {
	text, _ := json.Marshal(value) // only strings and finite numbers
	return "data: " + string(text) + "\n\n"
}

func (j *job) replyID() string { return fmt.Sprintf("simulated-%x", j.Arrival.UnixNano()) }

func (j *job) reply(kind string, choices ...object) object {
	for _, choice := range choices {
		choice["index"] = 0
	}
	return object{
		"id": j.replyID(), "object": kind, "created": j.Arrival.Unix(), "model": j.model,
		"system_fingerprint": Build, "choices": append([]object{}, choices...),
	}
}

func (j *job) withTimings(reply object) object {
	if j.batch != nil {
		return j.withBatchTimes(reply)
	}
	reply["timings"] = object{
		"cache_n": j.CachedTokens, "prompt_n": j.InputTokens - j.CachedTokens, "prompt_ms": milliseconds(j.prefill),
		"predicted_n": j.OutputTokens, "predicted_ms": milliseconds(j.decode),
	}
	return reply
}

func (j *job) withUsageAndTimings(reply object) object {
	reply["usage"] = object{
		"prompt_tokens": j.InputTokens, "completion_tokens": j.OutputTokens, "total_tokens": j.InputTokens + j.OutputTokens,
		"prompt_tokens_details": object{"cached_tokens": j.CachedTokens},
	}
	return j.withTimings(reply)
}

type chat struct{}

const chatChunk = "chat.completion.chunk"

func (chat) promptField() string { return "messages" }

func (chat) whole(j *job, text string) object {
	message := object{"role": "assistant", "content": text}
	return j.withUsageAndTimings(j.reply("chat.completion", object{"finish_reason": "length", "message": message}))
}

func (chat) opening(j *job) string {
	return data(j.reply(chatChunk, object{"finish_reason": nil, "delta": object{"role": "assistant", "content": nil}}))
}

func (chat) token(j *job, word string) string {
	return data(j.reply(chatChunk, object{"finish_reason": nil, "delta": object{"content": word}}))
}

func (chat) closing(j *job) string {
	finish := j.reply(chatChunk, object{"finish_reason": "length", "delta": object{}})
	if j.usage {
		return data(finish) + data(j.withUsageAndTimings(j.reply(chatChunk))) + done
	}
	return data(j.withTimings(finish)) + done
}

type completion struct{}

func (completion) promptField() string { return "prompt" }

func (completion) whole(j *job, text string) object {
	return j.withUsageAndTimings(j.reply("text_completion", object{"finish_reason": "length", "text": text}))
}

func (completion) opening(*job) string { return "" }

func (completion) token(j *job, word string) string {
	return data(j.reply("text_completion", object{"finish_reason": nil, "text": word}))
}

func (c completion) closing(j *job) string {
	if j.batch != nil && !j.usage {
		return data(j.reply("text_completion", object{"finish_reason": "length", "text": ""})) + done
	}
	return data(c.whole(j, "")) + done
}

// messages is Anthropic's dialect. It has no timings, and its input count leaves out the cache.
type messages struct{}

func (messages) promptField() string { return "messages" }

func (messages) whole(j *job, text string) object {
	return object{
		"id": j.replyID(), "type": "message", "role": "assistant", "model": j.model,
		"content": []object{{"type": "text", "text": text}}, "stop_reason": "max_tokens", "stop_sequence": nil,
		"usage": object{"cache_read_input_tokens": j.CachedTokens, "input_tokens": j.InputTokens - j.CachedTokens, "output_tokens": j.OutputTokens},
	}
}

func (m messages) opening(j *job) string {
	message := m.whole(j, "")
	maps.Copy(message, object{"content": []object{}, "stop_reason": nil})
	return event("message_start", object{"message": message}) +
		event("content_block_start", object{"index": 0, "content_block": object{"type": "text", "text": ""}})
}

func (messages) token(_ *job, word string) string {
	return event("content_block_delta", object{"index": 0, "delta": object{"type": "text_delta", "text": word}})
}

func (messages) closing(j *job) string {
	delta := object{"delta": object{"stop_reason": "max_tokens", "stop_sequence": nil}, "usage": object{"output_tokens": j.OutputTokens}}
	return event("content_block_stop", object{"index": 0}) + event("message_delta", delta) + event("message_stop", object{})
}

func event(name string, value object) string {
	value["type"] = name
	return "event: " + name + "\n" + data(value)
}

type embedding struct{}

func (embedding) promptField() string { return "input" }

func (embedding) whole(j *job, _ string) object {
	return object{
		"model": j.model, "object": "list", "usage": object{"prompt_tokens": j.InputTokens, "total_tokens": j.InputTokens},
		"data": []object{{"object": "embedding", "index": 0, "embedding": []float64{0.5, -0.5, 0.5, -0.5}}},
	}
}
