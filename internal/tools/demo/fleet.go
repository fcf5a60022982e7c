package demo

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"time"
)

// playFleet repeats the story of several servers until ctx ends. Two people chat throughout, and
// the editor asks for embeddings.
func (s *story) playFleet(ctx context.Context, crashing *server) {
	defer s.client.CloseIdleConnections()
	var people sync.WaitGroup
	defer people.Wait()
	people.Go(func() { s.chat(ctx) })
	people.Go(func() { s.chat(ctx) })
	people.Go(func() { s.embed(ctx) })
	calm := func(length time.Duration) func(context.Context) {
		return func(ctx context.Context) { pause(ctx, length) }
	}
	for ctx.Err() == nil {
		s.act(ctx, "Each request goes by its model, and a conversation stays where its prompt is cached.", calm(4*time.Second))
		s.act(ctx, "A batch job fills both chat servers. Chat still takes its turn, and embeddings wait for neither.", s.fleetFlood)
		s.act(ctx, crashing.name+" crashes. Only what it was writing is lost; the rest goes to its twin.", func(ctx context.Context) {
			s.crash(ctx, crashing)
		})
		s.act(ctx, crashing.name+" is back. Compare the servers, or drain one: "+s.dashboard, calm(12*time.Second))
	}
}

func (s *story) embed(ctx context.Context) {
	for ctx.Err() == nil {
		s.post(ctx, editorKey, "/v1/embeddings", map[string]any{"model": embeddingModel, "input": words(40)})
		pause(ctx, 1500*time.Millisecond)
	}
}

func (s *story) fleetFlood(ctx context.Context) {
	together(3*floodRequests, func() { s.ask(ctx, batchKey, words(40+rand.IntN(40)), 15+rand.IntN(10)) })
}

func (s *story) crash(ctx context.Context, crashing *server) {
	crashing.running.Close()
	pause(ctx, 4*time.Second)
	if err := crashing.start(strings.TrimPrefix(crashing.url, "http://")); err != nil {
		s.say(crashing.name + " cannot start again: " + err.Error())
	}
}
