package sim

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type order struct {
	after, patience time.Duration
	prompt, output  int
}

// play sends the orders to a server whose step takes 10 ms and 1 ms a prompt token.
func play(t *testing.T, batch Batch, orders ...order) (*Server, []Truth) {
	t.Helper()
	truths := make([]Truth, len(orders))
	s := New(Options{
		Batch: &batch, TokenInterval: 10 * time.Millisecond, PrefillPerToken: time.Millisecond,
		OnTruth: func(truth Truth) { truths[truth.ID[0]-'0'] = truth },
	})
	var all sync.WaitGroup
	for id, o := range orders {
		all.Go(func() {
			time.Sleep(o.after)
			ctx := t.Context()
			if o.patience > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, o.patience)
				defer cancel()
			}
			prompt := strings.Repeat(fmt.Sprintf("w%d ", id), o.prompt)
			body := fmt.Sprintf(`{"prompt":%q,"max_tokens":%d,"stream":true}`, prompt, o.output)
			call(ctx, s, "POST", "/v1/completions", body, "X-Request-Id", fmt.Sprint(id))
		})
	}
	all.Wait()
	time.Sleep(time.Second) // the last step
	return s, truths
}

func wantOnPage(t *testing.T, s *Server, lines ...string) {
	t.Helper()
	page := call(t.Context(), s, "GET", "/metrics", "").Body.String()
	page = strings.ReplaceAll(page, `{model_name="simulated"}`, "")
	for _, line := range lines {
		if !strings.Contains(page, line+"\n") {
			t.Errorf("no %q in:\n%s", line, page)
		}
	}
}

const ms = time.Millisecond

func TestAFullBatchQueuesAndTheStatedWaitLeavesOutTheStepUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, truths := play(t, Batch{MaxRunning: 1},
			order{prompt: 90, output: 3}, order{after: 40 * ms, prompt: 10, output: 1},
			order{after: 41 * ms, patience: 70 * ms, prompt: 10, output: 1})
		second, gone := truths[1], truths[2]
		got := fmt.Sprint(second.Queued.Sub(second.Arrival), second.SlotStart.Sub(second.Arrival), second.End.Sub(second.Arrival))
		if want := "60ms 80ms 100ms"; got != want {
			t.Errorf("taken in, started and ended after %s, want %s", got, want)
		}
		if !gone.Cancelled || !gone.SlotStart.IsZero() {
			t.Errorf("the one that left in the queue: %+v", gone)
		}
		wantOnPage(t, s, "vllm:request_queue_time_seconds_sum 0.02", "vllm:request_queue_time_seconds_count 2")
	})
}

func TestALongPromptSlowsOutputOnVLLMAndStopsItOnSGLang(t *testing.T) {
	for kind, want := range map[Kind]time.Duration{VLLM: 20*ms + 2*109*ms, SGLang: 20*ms + 4*110*ms + 2*10*ms} {
		synctest.Test(t, func(t *testing.T) {
			_, truths := play(t, Batch{Kind: kind, StepTokens: 100},
				order{prompt: 10, output: 3}, order{after: ms, prompt: 400, output: 1})
			if got := truths[0].End.Sub(truths[0].Arrival); got != want {
				t.Errorf("%s: the short request took %s, want %s", kind, got, want)
			}
		})
	}
}

func TestAFullCachePreemptsTheNewest(t *testing.T) {
	for kind, counter := range map[Kind]string{VLLM: "vllm:num_preemptions_total", SGLang: "sglang:num_retracted_requests_total"} {
		synctest.Test(t, func(t *testing.T) {
			s, truths := play(t, Batch{Kind: kind, KVTokens: 100},
				order{prompt: 30, output: 40}, order{after: ms, prompt: 30, output: 40})
			if truths[0].Preemptions != 0 || truths[1].Preemptions != 1 || truths[1].OutputTokens != 40 {
				t.Errorf("%s: %+v", kind, truths)
			}
			wantOnPage(t, s, counter+" 1")
		})
	}
}

func TestBatchingServersStateTheirTimesOnlyWhenAsked(t *testing.T) {
	for _, c := range []struct {
		batch         Batch
		fields, field string
		stated        bool
	}{
		{Batch{}, `"stream":false`, "queue_time_ms", false},
		{Batch{StatesTimes: true}, `"stream":false`, "queue_time_ms", true},
		{Batch{StatesTimes: true}, `"stream":true`, "queue_time_ms", false},
		{Batch{StatesTimes: true}, `"stream":true,"stream_options":{"include_usage":true}`, "queue_time_ms", true},
		{Batch{Kind: SGLang}, `"stream":false`, "meta_info", false},
		{Batch{Kind: SGLang}, `"return_meta_info":true`, "meta_info", true},
	} {
		body := `{"messages":[{"content":"hello"}],` + c.fields + `}`
		reply := call(t.Context(), New(Options{Batch: &c.batch}), "POST", "/v1/chat/completions", body).Body.String()
		if strings.Contains(reply, c.field) != c.stated || strings.Contains(reply, "timings") {
			t.Errorf("%+v with %s: %s", c.batch, c.fields, reply)
		}
	}
}
