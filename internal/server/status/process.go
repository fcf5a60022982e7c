package status

import (
	"context"
	"net/url"
	"sync"
	"time"

	"waitscope/internal/server/fetch"
	"waitscope/internal/server/localproc"
	"waitscope/scrape"
)

const (
	memoryEvery = 5 * time.Second
	searchEvery = time.Minute // a search reads every socket on the machine
)

// Process adds what a local server's process shows. Its methods may be called concurrently.
type Process struct {
	Address *url.URL // nil does not look

	mu                 sync.Mutex // guards the rest
	server             *localproc.Server
	memory             *float64
	restarts           int
	searchedAt, readAt time.Time
}

// AddTo fills in the memory and the launch flags, where the snapshot's server runs on this machine.
func (p *Process) AddTo(s *Summary, snapshot *scrape.Snapshot) {
	if p.Address == nil || s.State == nil || *s.State == StateDown {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refresh(snapshot.Restarts)
	if p.server == nil {
		return
	}
	if s.MemoryUsageMB == nil && p.memory != nil { // Ollama's own figure includes the GPU's memory
		s.MemoryUsageMB, s.MemorySource = p.memory, new(SourceProcess)
	}
	if snapshot.Kind == scrape.KindLlamaCpp {
		s.Threads, s.GPULayers, s.Embeddings = p.server.Threads, p.server.GPULayers, p.server.Embeddings
	}
}

func (p *Process) refresh(restarts int) {
	if restarts != p.restarts {
		p.restarts, p.server, p.searchedAt, p.readAt = restarts, nil, time.Time{}, time.Time{}
	}
	if time.Since(p.readAt) < memoryEvery {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), fetch.Timeout)
	defer cancel()
	p.readAt, p.memory = time.Now(), nil
	if p.server == nil && time.Since(p.searchedAt) >= searchEvery {
		p.server, p.searchedAt = localproc.Find(ctx, p.Address), time.Now()
	}
	if p.server == nil {
		return
	}
	if bytes, running := p.server.Memory(ctx); running {
		p.memory = mebibytes(bytes)
	} else {
		p.server, p.searchedAt = nil, time.Time{}
	}
}
