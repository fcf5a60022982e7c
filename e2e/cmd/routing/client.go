package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"waitscope/e2e/internal/rig"
)

const conversationHeader = "X-Session"

// client plays a workload against one address. Its times are those of the workload: the clock's, times speedUp.
type client struct {
	target
	speedUp float64
	http    *http.Client

	mu       sync.Mutex
	samples  []sample
	failures []error
}

// errBehind ends a run whose queues keep growing.
var errBehind = errors.New("did not keep up")

// play allows as long again as the arrivals last, and a little more, for the last reply to end.
func play(w workload, to target, speedUp float64) ([]sample, error) {
	ctx, cancel := context.WithTimeout(context.Background(), scale(2*w.length()+time.Minute, 1/speedUp))
	defer cancel()
	c := &client{target: to, speedUp: speedUp, http: &http.Client{
		Transport: &http.Transport{MaxIdleConnsPerHost: 1000, IdleConnTimeout: 30 * time.Second},
	}}
	defer c.http.CloseIdleConnections()
	var sessions sync.WaitGroup
	began := time.Now()
	for _, s := range w.sessions {
		time.Sleep(time.Until(began.Add(scale(s.start, 1/speedUp))))
		sessions.Go(func() { c.converse(ctx, s) })
	}
	sessions.Wait()
	if ctx.Err() != nil {
		return nil, errBehind
	}
	if len(c.failures) > 0 {
		return nil, fmt.Errorf("%d of %d requests failed, the first with: %w", len(c.failures), w.requests(), c.failures[0])
	}
	return c.samples, nil
}

func (c *client) converse(ctx context.Context, s session) {
	for _, t := range s.turns {
		time.Sleep(scale(t.pause, 1/c.speedUp))
		got, err := c.ask(ctx, s.conversation, t)
		if ctx.Err() != nil {
			return
		}
		c.mu.Lock()
		if err != nil {
			c.failures = append(c.failures, err)
		}
		c.samples = append(c.samples, got)
		c.mu.Unlock()
	}
}

func (c *client) ask(ctx context.Context, conversation uint64, t turn) (got sample, err error) {
	body := fmt.Appendf(nil, `{"model":%q,"stream":true,"max_tokens":%d,"prompt":"%s"}`, rig.Model, t.output, t.text())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+"/v1/completions", bytes.NewReader(body))
	if err != nil {
		return got, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+c.key)
	request.Header.Set(conversationHeader, strconv.FormatUint(conversation, 16))
	sent := time.Now()
	reply, err := c.http.Do(request)
	if err != nil {
		return got, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return got, errors.New(reply.Status)
	}
	lines := bufio.NewScanner(reply.Body)
	for lines.Scan() {
		event, isEvent := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
		if isEvent && got.wait == 0 {
			got.wait = scale(time.Since(sent), c.speedUp)
		}
		if timings := gjson.GetBytes(event, "timings"); timings.Exists() {
			got.cached = int(timings.Get("cache_n").Int())
			got.input = got.cached + int(timings.Get("prompt_n").Int())
		}
	}
	if got.input == 0 {
		return got, errors.Join(errors.New("the stream ended without its timings"), lines.Err())
	}
	return got, lines.Err()
}
