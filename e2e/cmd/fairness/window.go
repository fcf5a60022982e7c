package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"waitscope/e2e/internal/rig"
)

const (
	outstanding = 32
	meanTokens  = 64
	// The second key pauses for up to this long, so that it does not fall into step with the slots.
	longestPause = 200 * time.Millisecond
)

// measure floods the server, and asks single questions for the window. Tokens are counted as they
// arrive, from when the queue is full until the last question has been answered.
func (s *side) measure(window time.Duration, spread int) error {
	deadline, cancel := context.WithTimeout(context.Background(), window+rig.Patience)
	defer cancel()
	ctx, fail := context.WithCancelCause(deadline)
	var flood sync.WaitGroup
	defer flood.Wait()
	defer fail(nil)

	var tokens atomic.Int64
	full := make(chan struct{})
	oneEnded := sync.OnceFunc(func() { close(full) })
	for range outstanding {
		flood.Go(func() {
			for ctx.Err() == nil {
				if _, err := ask(ctx, s.url, s.floodKey, spread, &tokens); err != nil {
					fail(err)
				}
				oneEnded()
			}
		})
	}
	<-full

	start, before := time.Now(), tokens.Load()
	for time.Since(start) < window {
		time.Sleep(rand.N(longestPause))
		ttft, err := ask(ctx, s.url, s.singlesKey, spread, &tokens)
		if err != nil {
			fail(err)
			return context.Cause(ctx)
		}
		s.ttfts = append(s.ttfts, ttft)
	}
	s.rates = append(s.rates, float64(tokens.Load()-before)/time.Since(start).Seconds())
	return context.Cause(ctx)
}

// ask streams one reply of meanTokens, give or take spread, and returns its time to first token.
func ask(ctx context.Context, url, key string, spread int, tokens *atomic.Int64) (ttft time.Duration, err error) {
	body := fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":"%09d"}],"max_tokens":%d,"stream":true}`,
		rig.Model, rand.IntN(1e9), meanTokens-spread+rand.IntN(2*spread+1))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/chat/completions", strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+key)
	request.Header.Set("Content-Type", "application/json")
	start := time.Now()
	response, err := rig.Client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	done := false
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		data := strings.TrimPrefix(lines.Text(), "data: ")
		done = done || data == "[DONE]"
		if gjson.Get(data, "choices.0.delta.content").String() == "" {
			continue
		}
		if tokens.Add(1); ttft == 0 {
			ttft = time.Since(start)
		}
	}
	if !done || ttft == 0 {
		return 0, errors.Join(fmt.Errorf("an incomplete reply, with status %d", response.StatusCode), lines.Err())
	}
	return ttft, nil
}

func hasLine(page, line string) bool { return slices.Contains(strings.Split(page, "\n"), line) }
