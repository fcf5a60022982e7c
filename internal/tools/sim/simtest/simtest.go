// Package simtest plays traffic through the simulated batching server. Call it inside a synctest bubble,
// where minutes take no time and each run is the same.
package simtest

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"waitscope/internal/tools/sim"
	"waitscope/scrape"
)

// Flow is one key's traffic. Replies are up to half longer or shorter than Output, so that they do not end together.
type Flow struct {
	Key            string
	From, Until    time.Duration // when its requests start
	Prompt, Output int           // in tokens
	VariedPrompts  bool          // they are from a tenth of Prompt to 1.9 times
	Outstanding    int           // each is replaced when it ends; or else:
	Every          time.Duration // one starts this often
}

// Request is what became of a streamed request.
type Request struct {
	sim.Truth
	Key    string
	Sent   time.Time
	MaxGap time.Duration // between two of its tokens
}

// Play is a server whose step takes 25 ms and 0.1 ms a prompt token, and its traffic.
type Play struct {
	Batch sim.Batch
	Flows []Flow
	// OnScrape gets the server's gauges and its count of preemptions each second.
	OnScrape func(scrape.Figures)
	// Admit, if set, holds a request back until it returns. leave is called when the request has ended.
	Admit func(key string) (leave func())
}

type player struct {
	Play
	server *sim.Server

	mu       sync.Mutex
	truths   map[string]sim.Truth
	requests []Request
}

// Run returns the requests once all have ended.
func (play Play) Run() []Request {
	p := &player{Play: play, truths: map[string]sim.Truth{}}
	p.server = sim.New(sim.Options{
		Batch: &p.Batch, ContextSize: 1 << 16, TokenInterval: 25 * time.Millisecond, PrefillPerToken: 100 * time.Microsecond,
		OnTruth: func(truth sim.Truth) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.truths[truth.ID] = truth
		},
	})
	var clients sync.WaitGroup
	start, count := time.Now(), 0
	client := func(flow Flow, from, until time.Duration) {
		count++
		number := count
		clients.Go(func() { p.ask(flow, number, start.Add(from), start.Add(until)) })
	}
	for _, flow := range p.Flows {
		for range flow.Outstanding {
			client(flow, flow.From, flow.Until)
		}
		for at := flow.From; flow.Every > 0 && at < flow.Until; at += flow.Every {
			client(flow, at, at)
		}
	}
	ended := make(chan struct{})
	go func() { clients.Wait(); close(ended) }()
	for time.Sleep(time.Nanosecond); ; { // off the instants at which steps end
		select {
		case <-time.After(time.Second):
			p.OnScrape(p.figures())
		case <-ended:
			return p.requests
		}
	}
}

// ask sends one request after another, and at least one.
func (p *player) ask(flow Flow, client int, from, until time.Time) {
	random := rand.New(rand.NewPCG(uint64(client), 1))
	// No two clients act at one instant, where the order would be left to chance.
	pause := time.Millisecond + time.Duration(rand.New(rand.NewPCG(uint64(client), 2)).IntN(1<<18))*2*time.Nanosecond
	time.Sleep(time.Until(from) + pause)
	for turn := 0; turn == 0 || time.Now().Before(until); turn++ {
		id, prompt := fmt.Sprintf("%d-%d", client, turn), flow.Prompt
		if flow.VariedPrompts {
			prompt = prompt/10 + random.IntN(prompt*18/10)
		}
		body := fmt.Sprintf(`{"prompt":"%s%s","max_tokens":%d,"stream":true}`,
			id, strings.Repeat(" w", prompt-1), max(1, flow.Output/2+random.IntN(flow.Output+1)))
		request := httptest.NewRequest(http.MethodPost, "/v1/completions", strings.NewReader(body))
		request.Header.Set("X-Request-Id", id)

		sent, leave, reply := time.Now(), func() {}, &gapWriter{ResponseRecorder: httptest.NewRecorder()}
		if p.Admit != nil {
			leave = p.Admit(flow.Key)
			time.Sleep(pause) // several may be let in at once
		}
		p.server.ServeHTTP(reply, request)
		p.mu.Lock()
		p.requests = append(p.requests, Request{Truth: p.truths[id], Key: flow.Key, Sent: sent, MaxGap: reply.longest})
		p.mu.Unlock()
		time.Sleep(pause)
		leave()
		time.Sleep(pause)
	}
}

func (p *player) figures() scrape.Figures {
	running, waiting, usage, preemptions := p.server.BatchLoad()
	figures := scrape.Figures{
		Running: new(float64(running)), Waiting: new(float64(waiting)), KVCacheUsage: &usage,
		Retractions: &scrape.Total{Value: float64(preemptions)},
	}
	if p.Batch.Kind == sim.SGLang {
		figures.BatchLimit = new(float64(p.Batch.MaxRunning))
	}
	return figures
}

// gapWriter keeps the longest time between two writes, and none of the text.
type gapWriter struct {
	*httptest.ResponseRecorder
	last    time.Time
	longest time.Duration
}

func (w *gapWriter) WriteString(text string) (int, error) { return w.Write([]byte(text)) }

func (w *gapWriter) Write(text []byte) (int, error) {
	if !w.last.IsZero() {
		w.longest = max(w.longest, time.Since(w.last))
	}
	if len(text) > 0 {
		w.last = time.Now()
	}
	return len(text), nil
}
