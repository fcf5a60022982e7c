package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"waitscope/internal/tools/sim"
)

const batchSize, kvTokens = 8, 6000

func batchingServer() sim.Options {
	return sim.Options{
		Batch:           &sim.Batch{MaxRunning: batchSize, KVTokens: kvTokens, StepTokens: 4096, PerRequest: time.Millisecond},
		PrefillPerToken: 200 * time.Microsecond, TokenInterval: 20 * time.Millisecond,
	}
}

// playBatching repeats the story of a batching server until ctx ends. A person chats throughout.
func (s *story) playBatching(ctx context.Context) {
	defer s.client.CloseIdleConnections()
	var person sync.WaitGroup
	defer person.Wait()
	person.Go(func() { s.chat(ctx) })
	calm := func(ctx context.Context) { pause(ctx, 12*time.Second) }
	for ctx.Err() == nil {
		s.act(ctx, fmt.Sprintf("A batch job sends more short requests than the %d that run at once.", batchSize), s.fillBatch)
		s.act(ctx, "Now its requests are long. The KV cache fills before the batch does, and replies are preempted.", s.fillCache)
		s.act(ctx, "An editor sends whole files. Each one stalls everybody's tokens.", s.sendFiles)
		s.act(ctx, "Calm again. See the causes: "+s.dashboard, calm)
	}
}

func (s *story) fillBatch(ctx context.Context) {
	together(4*batchSize, func() { s.ask(ctx, batchKey, words(30), 50+rand.IntN(30)) })
	pause(ctx, 2*time.Second)
}

func (s *story) fillCache(ctx context.Context) {
	together(batchSize-1, func() { s.ask(ctx, batchKey, words(kvTokens/4-40), 70+rand.IntN(30)) })
	pause(ctx, 2*time.Second)
}

func (s *story) sendFiles(ctx context.Context) {
	var readers sync.WaitGroup
	defer readers.Wait()
	readers.Go(func() { together(3, func() { s.ask(ctx, chatKey, words(30), 150) }) })
	for range 4 {
		pause(ctx, 600*time.Millisecond)
		s.ask(ctx, editorKey, words(3500), 5)
	}
}
