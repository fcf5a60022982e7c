package proxy

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"
)

const (
	// A server that is being killed may accept a connection for a moment more.
	firstCheckAfter = 50 * time.Millisecond
	checkEvery      = 200 * time.Millisecond
	checkTimeout    = 5 * time.Second
)

// healthPaths answer with 5xx while the server cannot serve, and cost it nothing.
var healthPaths = map[string]string{kindOllama: "/api/version", kindSGLang: "/v1/models", kindDJL: "/ping"}

// health says whether the gate may send requests to a server. After a fault it may not, until a check passes.
type health struct {
	backend *backend

	mu       sync.Mutex
	wasUp    bool
	checking bool
	down     bool // and not merely in doubt
}

func (h *health) isUsable() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.checking
}

func (h *health) isDown() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.down
}

// isWatched reports whether requests are kept from the server while it is down. That takes a gate.
// And if the only server has never answered, its address may be wrong, which clients should be told.
func (h *health) isWatched() bool {
	p := h.backend.proxy
	h.mu.Lock()
	defer h.mu.Unlock()
	return p.policy.Load().Gate != nil && (h.wasUp || len(p.backends()) > 1)
}

func (h *health) noteAnswer() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.wasUp = true
}

func (h *health) noteState(before, now ServerState) {
	unfit := func(state ServerState) bool { return state.Loading || state.Up != nil && !*state.Up }
	if now.Loading || now.Up != nil && *now.Up {
		h.noteAnswer()
	}
	if unfit(now) && !unfit(before) {
		h.doubt(false)
	}
}

// doubt starts the checks.
func (h *health) doubt(surelyDown bool) {
	if !h.isWatched() {
		return
	}
	h.mu.Lock()
	first := !h.checking
	h.checking = true
	h.mu.Unlock()
	if surelyDown {
		h.markDown()
	}
	if first {
		go h.checkUntilUp()
	}
}

func (h *health) markDown() {
	h.mu.Lock()
	first := h.checking && !h.down
	h.down = h.checking
	h.mu.Unlock()
	if b := h.backend; first {
		b.proxy.routing.forget(b.name)
		b.proxy.log.Warn("the server is down or loading, so it gets no requests until it is back", "server", b.name)
	}
}

func (h *health) checkUntilUp() {
	b := h.backend
	for pause := firstCheckAfter; ; pause = checkEvery {
		select {
		case <-b.ctx.Done():
			return
		case <-time.After(pause):
		}
		if h.check() {
			break
		}
		if b.ctx.Err() == nil {
			h.markDown()
		}
	}
	h.mu.Lock()
	wasDown := h.down
	h.wasUp, h.checking, h.down = true, false, false
	h.mu.Unlock()
	if wasDown {
		b.proxy.log.Info("the server is back", "server", b.name)
		b.catalog.noteChange()
	}
	b.proxy.gate.Refill()
}

func (h *health) check() bool {
	b := h.backend
	ctx, cancel := context.WithTimeout(b.ctx, checkTimeout)
	defer cancel()
	reply, err := b.get(ctx, cmp.Or(healthPaths[b.view.Load().Kind], "/health"), maxProbeBytes)
	return err == nil && reply.status < http.StatusInternalServerError
}
