package proxy

import (
	"cmp"
	"container/list"
	"crypto/tls"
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
	name    string
	address *url.URL
	key     string
	client  *upstream.Client
	probes  *sharedProbes
	totals  *totals
	view    atomic.Pointer[serverView]

	failureWarnings, keyWarnings rate.Sometimes

	mu             sync.Mutex
	placed         int
	sent           list.List // of the placements that are in the server, oldest first
	models         modelTable
	slots          wait.Slots
	bypass         wait.Bypass
	prompts        prefix.Seen
	headersAtStart known.Value[bool] // as replies have shown
}

func newBackend(address *url.URL, key string, settings *tls.Config, totals *totals) *backend {
	b := &backend{
		name: address.Host, address: address, key: key,
		client: upstream.New(address, settings), probes: newSharedProbes(), totals: totals, models: newModelTable(),

		failureWarnings: rate.Sometimes{Interval: time.Minute},
		keyWarnings:     rate.Sometimes{Interval: 10 * time.Minute},
	}
	b.view.Store(new(serverView))
	return b
}

// update makes a change under the lock, and passes its effect on the server's queue to the totals.
func (b *backend) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	waiting := b.slots.Waiting()
	change()
	b.totals.addInQueue(b.slots.Waiting() - waiting)
}

func (b *backend) setState(state ServerState) {
	b.update(func() {
		before, now := b.view.Load(), time.Now()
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
			b.bypass.Scraped(*state.Running+*state.Waiting, view.mostSlots(), b.oldestSent(now), now)
		}
	})
}

func (b *backend) oldestSent(now time.Time) time.Time {
	if oldest := b.sent.Front(); oldest != nil {
		return oldest.Value.(*placement).sentAt
	}
	return now
}

// place gives a request for a model a place on the server, unless a gate's limit is reached.
func (b *backend) place(model string, gate *GateOptions) *placement {
	b.mu.Lock()
	defer b.mu.Unlock()
	use := b.models.of(b.view.Load().slotSet(modelKey(model)))
	used, limit := b.usedOfLimit(use, gate)
	if limit > 0 && used >= limit {
		b.models.forgetIfIdle(use)
		return nil
	}
	b.placed++
	use.placed++
	return &placement{backend: b, model: use, setUp: b.setUpLocked(use, gate)}
}

// usedOfLimit returns the gate's limit for a model, which is 0 for none, and how many requests count against it.
func (b *backend) usedOfLimit(model *modelUse, gate *GateOptions) (used, limit int) {
	view := b.view.Load()
	switch {
	case gate == nil:
		return b.placed, 0
	case gate.MaxConcurrent > 0:
		return b.placed, gate.MaxConcurrent
	case view.Loaded == nil && view.Slots == 0 && view.Loading:
		return b.placed, 1
	case view.Loaded == nil:
		return b.placed, cmp.Or(view.Slots, view.Limit)
	case model.isLoaded(view):
		// A request that was placed before the server's kind was known may be for this model.
		return model.placed + b.models.placedUnnamed(), model.statedSlots(view)
	}
	// Models that are not loaded share a limit, so that inventing names is no way round the gate.
	used, limit = b.models.placedUnloaded(view), model.statedSlots(view)
	if limit == 0 && view.Kind != kindOllama { // the server will state the slots once it has loaded the model
		limit = 1
	}
	return used, limit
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
	_, limit := b.usedOfLimit(model, gate)
	return setUp{server: view, slots: model.statedSlots(view), gateLimit: limit}
}
