package proxy

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"waitscope/internal/server/models"
)

const (
	lookUpBurst   = 3 // and then one a second
	lookUpTimeout = 10 * time.Second
	catalogAge    = 30 * time.Second // past which a request starts a look-up, without waiting for it
	maxListBytes  = 8 << 20
)

// catalog is the models that one server has, as last listed. It is kept only where there are several servers.
type catalog struct {
	backend *backend
	limiter *rate.Limiter
	latest  atomic.Pointer[modelLists]

	mu      sync.Mutex
	pending *lookUp
	began   time.Time // of the last look-up
}

// modelLists never changes.
type modelLists struct {
	listed         bool
	openAI, ollama []models.Entry
	names, keys    map[string]bool // aliases included; keys are by modelKey
}

type lookUp struct {
	began time.Time
	done  chan struct{}
}

func (c *catalog) start(b *backend) {
	c.backend, c.limiter = b, rate.NewLimiter(1, lookUpBurst)
	c.latest.Store(new(modelLists))
}

func (c *catalog) lists() *modelLists { return c.latest.Load() }

// has reports whether the server would take this name for one of its models.
func (c *catalog) has(model string) bool {
	lists, view := c.lists(), c.backend.view.Load()
	switch {
	case lists.names[model]:
		return true
	case view.Kind == kindSGLang:
		base, _, _ := strings.Cut(model, ":") // an adapter follows
		return lists.names[base]
	case view.Kind == kindOllama, len(lists.ollama) > 0, view.Kind == kindLlamaCpp && view.Loaded == nil:
		return lists.keys[modelKey(model)]
	}
	return false
}

// lookUp asks the server again, unless that is being done. It is not bound by the rate.
func (c *catalog) lookUp() *lookUp {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending == nil {
		c.began = time.Now()
		c.pending = &lookUp{began: c.began, done: make(chan struct{})}
		go c.run(c.pending)
	}
	return c.pending
}

// lookUpIfOlder returns the look-up under way, or starts one if the rate allows, or returns nil.
func (c *catalog) lookUpIfOlder(age time.Duration) *lookUp {
	c.mu.Lock()
	pending, old := c.pending, time.Since(c.began) >= age
	c.mu.Unlock()
	if pending == nil && old && c.limiter.Allow() {
		return c.lookUp()
	}
	return pending
}

func (c *catalog) noteChange() {
	if len(c.backend.proxy.backends()) > 1 {
		c.lookUp()
	}
}

func (c *catalog) run(own *lookUp) {
	if lists := c.ask(); lists.listed {
		lists.index()
		c.latest.Store(lists)
		c.backend.proxy.gate.Refill()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = nil
	close(own.done)
}

func (c *catalog) ask() *modelLists {
	b, lists := c.backend, new(modelLists)
	if given := b.settings.Load().Models; len(given) > 0 {
		for _, name := range given {
			lists.openAI = append(lists.openAI, models.Named(name))
		}
		lists.listed = true
		return lists
	}
	ctx, cancel := context.WithTimeout(b.ctx, lookUpTimeout)
	defer cancel()
	kind := b.view.Load().Kind
	lists.openAI, lists.listed = b.list(ctx, "/v1/models", models.ReadOpenAI)
	if !lists.listed && (kind == "" || kind == kindDJL) {
		lists.openAI, lists.listed = b.list(ctx, "/ping", models.ReadDJL)
	}
	if kind == "" || kind == kindOllama || kind == kindSGLang {
		lists.ollama, _ = b.list(ctx, "/api/tags", models.ReadOllama)
	}
	if !lists.listed && len(lists.ollama) > 0 {
		for _, entry := range lists.ollama {
			lists.openAI = append(lists.openAI, models.Named(entry.Name))
		}
		lists.listed = true
	}
	return lists
}

func (b *backend) list(ctx context.Context, path string, read func([]byte) ([]models.Entry, bool)) ([]models.Entry, bool) {
	reply, err := b.get(ctx, path, maxListBytes)
	if err != nil || reply.status != http.StatusOK {
		return nil, false
	}
	return read(reply.body)
}

func (l *modelLists) index() {
	l.names, l.keys = map[string]bool{}, map[string]bool{}
	for _, entry := range l.openAI {
		for _, name := range append(slices.Clip(entry.Aliases), entry.Name) {
			l.names[name], l.keys[modelKey(name)] = true, true
		}
	}
}

// lookUp asks the servers whose lists are older than age, and waits until found says so or they
// have answered. A look-up is waited for only during its first moments, so a server that hangs
// holds up few requests, and those briefly.
func (f fleet) lookUp(ctx context.Context, age, patience time.Duration, found func() bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	over := make(chan struct{}, len(f))
	pending := 0
	for _, b := range f {
		asked := b.catalog.lookUpIfOlder(age)
		if asked == nil {
			continue
		}
		pending++
		go func() {
			select {
			case <-asked.done:
			case <-time.After(time.Until(asked.began.Add(patience))):
			case <-ctx.Done():
			}
			over <- struct{}{}
		}()
	}
	for ; pending > 0 && !found(); pending-- {
		<-over
	}
}

// models returns the models of all the servers.
func (f fleet) models() []models.Entry {
	lists := make([][]models.Entry, len(f))
	for i, b := range f {
		lists[i] = b.catalog.lists().openAI
	}
	return models.Merge(lists...)
}
