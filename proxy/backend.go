package proxy

import (
	"cmp"
	"container/list"
	"context"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"waitscope/internal/forward/upstream"
	"waitscope/internal/measure/known"
	"waitscope/internal/measure/prefix"
	"waitscope/internal/measure/wait"
)

// backend is one model server: how to reach it, what is known of it, and our requests in it.
type backend struct {
	proxy    *Proxy
	name     string
	address  *url.URL
	settings atomic.Pointer[Upstream]
	client   atomic.Pointer[upstream.Client]
	view     atomic.Pointer[serverView]

	// ctx bounds the requests that the proxy makes of its own accord.
	ctx     context.Context
	stop    context.CancelFunc
	probes  *sharedProbes
	health  health
	catalog catalog

	failureWarnings, keyWarnings rate.Sometimes

	mu             sync.Mutex
	draining       bool
	placed         int
	sharedAt       time.Time // when another process last had a request in it
	sent           list.List // of the placements that are in the server, oldest first
	models         modelTable
	slots          wait.Slots
	inQueue        wait.Level
	bypass         wait.Bypass
	prompts        prefix.Seen
	headersAtStart known.Value[bool] // as replies have shown
}

func newBackend(p *Proxy, settings Upstream) *backend {
	b := &backend{
		proxy: p, name: settings.Name, address: settings.URL, probes: newSharedProbes(), models: newModelTable(),

		failureWarnings: rate.Sometimes{Interval: time.Minute},
		keyWarnings:     rate.Sometimes{Interval: 10 * time.Minute},
	}
	b.ctx, b.stop = context.WithCancel(context.Background())
	b.health.backend = b
	b.catalog.start(b)
	b.view.Store(new(serverView))
	b.configure(settings)
	return b
}

func (b *backend) configure(settings Upstream) {
	if before := b.settings.Swap(&settings); before != nil && before.TLS == settings.TLS {
		return
	}
	if old := b.client.Swap(upstream.New(settings.URL, settings.TLS)); old != nil {
		old.Close()
	}
}

// close leaves the requests that are in the server alone.
func (b *backend) close() {
	b.stop()
	b.client.Load().Close()
}

// update makes a change under the lock, and passes its effect on the server's queue to the totals.
func (b *backend) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.slots.Waiting()
	change()
	if waiting := b.slots.Waiting(); waiting != before {
		b.inQueue.Set(waiting, time.Since(b.proxy.totals.started))
		b.proxy.totals.addInQueue(waiting - before)
	}
}

func (b *backend) isDraining() (draining bool) {
	b.update(func() { draining = b.draining })
	return draining
}

func (b *backend) setState(state ServerState) {
	var before *serverView
	b.update(func() {
		before = b.view.Load()
		now := time.Now()
		view := newServerView(state, before)
		b.view.Store(view)
		b.models.noteLoaded(view)
		for key, model := range b.models.byKey {
			b.slots.Resize(key, model.replaySlots(view), now)
		}
		if view.Loading || view.Kind != before.Kind { // it may be another build now
			b.headersAtStart = known.Value[bool]{}
		}
		if state.Running != nil && state.Waiting != nil && state.SampledAt.After(before.SampledAt) {
			inServer := *state.Running + *state.Waiting
			if b.isShared(now) { // theirs cannot be told from strangers'
				inServer = 0
			}
			b.bypass.Scraped(inServer, view.mostSlots(), b.oldestSent(now), now)
		}
	})
	b.health.noteState(before.ServerState, state)
	if state.Restarts != before.Restarts {
		b.proxy.routing.forget(b.name)
	}
	if state.Restarts != before.Restarts || state.Kind != before.Kind {
		b.catalog.noteChange()
	}
}

func (b *backend) oldestSent(now time.Time) time.Time {
	if oldest := b.sent.Front(); oldest != nil {
		return oldest.Value.(*placement).sentAt
	}
	return now
}

// place gives a request for a model a place on the server, unless it drains or a gate's limit is reached.
func (b *backend) place(model string, gate *GateOptions) *placement {
	b.mu.Lock()
	defer b.mu.Unlock()
	use := b.models.of(b.view.Load().slotSet(modelKey(model)))
	b.tellPeers(use.key, 1) // before looking at theirs, so that two cannot both take the last place
	used, limit := b.usedOfLimit(use, gate)
	if b.draining || limit > 0 && used >= limit {
		b.tellPeers(use.key, -1)
		b.models.forgetIfIdle(use)
		return nil
	}
	b.placed++
	use.placed++
	return &placement{backend: b, model: use, toldPeers: use.key, setUp: b.setUpLocked(use, gate)}
}

// usedOfLimit returns the gate's limit for a model, which is 0 for none, and how many requests count
// against it. It is for a request that wants a place.
func (b *backend) usedOfLimit(model *modelUse, gate *GateOptions) (used, limit int) {
	used, limit, byModel := b.ownUseOfLimit(model, gate)
	if byModel {
		return b.withPeers(model.key, used, limit)
	}
	return b.withPeers("", used, limit)
}

func (b *backend) ownUseOfLimit(model *modelUse, gate *GateOptions) (used, limit int, byModel bool) {
	view := b.view.Load()
	switch {
	case gate == nil:
		return b.placed, 0, false
	case b.settings.Load().Limit > 0:
		return b.placed, b.settings.Load().Limit, false
	case gate.MaxConcurrent > 0:
		return b.placed, gate.MaxConcurrent, false
	case view.Loaded == nil && view.Slots == 0 && view.Loading:
		return b.placed, 1, false
	case view.Loaded == nil:
		return b.placed, cmp.Or(view.Slots, view.Limit), false
	case model.isLoaded(view):
		// A request that was placed before the server's kind was known may be for this model.
		return model.placed + b.models.placedUnnamed(), model.statedSlots(view), true
	}
	// Models that are not loaded share a limit, so that inventing names is no way round the gate.
	used, limit = b.models.placedUnloaded(view), model.statedSlots(view)
	if limit == 0 && view.Kind != kindOllama { // the server will state the slots once it has loaded the model
		limit = 1
	}
	return used, limit, true
}

// setUp is the server and the limits that a request met.
type setUp struct {
	server           *serverView
	slots, gateLimit int // 0 is unknown, or none
}

// setUp returns what a request for a model would meet now.
func (b *backend) setUp(model string, gate *GateOptions) setUp {
	b.mu.Lock()
	defer b.mu.Unlock()
	use := b.models.of(b.view.Load().slotSet(modelKey(model)))
	defer b.models.forgetIfIdle(use)
	return b.setUpLocked(use, gate)
}

func (b *backend) setUpLocked(model *modelUse, gate *GateOptions) setUp {
	view := b.view.Load()
	_, limit, _ := b.ownUseOfLimit(model, gate)
	return setUp{server: view, slots: model.statedSlots(view), gateLimit: limit}
}
