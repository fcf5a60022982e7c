package proxy

import (
	"crypto/tls"
	"maps"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"waitscope/internal/forward/upstream"
	"waitscope/internal/measure/wait"
)

const maxWarm = 1000

// backend is one model server: how to reach it, what is known of it, and our requests in it.
type backend struct {
	address *url.URL
	key     string
	client  *upstream.Client
	probes  *sharedProbes
	totals  *totals
	view    atomic.Pointer[serverView]

	failureWarnings, keyWarnings rate.Sometimes

	mu        sync.Mutex
	placed    map[string]int // by lane
	forwarded int
	slots     wait.Slots
	bypass    wait.Bypass
	warm      map[string]time.Time // slot sets with output since the last ServerState
}

func newBackend(address *url.URL, key string, settings *tls.Config, totals *totals) *backend {
	b := &backend{
		address: address, key: key, client: upstream.New(address, settings), probes: newSharedProbes(), totals: totals,
		placed: map[string]int{}, warm: map[string]time.Time{},

		failureWarnings: rate.Sometimes{Interval: time.Minute},
		keyWarnings:     rate.Sometimes{Interval: 10 * time.Minute},
	}
	b.view.Store(newServerView(ServerState{}))
	return b
}

func (b *backend) setState(state ServerState) {
	view := newServerView(state)
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.view.Swap(view)
	maps.DeleteFunc(b.warm, func(_ string, at time.Time) bool { return at.Before(state.Time) })
	if state.Running != nil && state.Waiting != nil && state.SampledAt.After(before.SampledAt) {
		b.bypass.Scraped(*state.Running+*state.Waiting, b.forwarded)
	}
}

// place gives a request a place on the server, unless its lane has reached the limit. 0 is none.
func (b *backend) place(lane string, limit int) *placement {
	b.mu.Lock()
	defer b.mu.Unlock()
	if limit > 0 && b.placed[lane] >= limit {
		return nil
	}
	b.placed[lane]++
	return &placement{backend: b, lane: lane}
}
