// Package proxy is the client path: it checks keys, forwards requests to a model server unchanged,
// times the replies, and emits a Record for each.
package proxy

import (
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"waitscope/internal/admit/gate"
)

// Proxy is an http.Handler in front of one model server. Give its http.Server no ReadTimeout or
// WriteTimeout: the Proxy sets deadlines that let a long stream live.
type Proxy struct {
	policy  atomic.Pointer[policy]
	log     *slog.Logger
	backend *backend
	open    registry
	totals  totals
	gate    *gate.Gate // nil if there is none
	held    *heldBytes

	panicWarnings rate.Sometimes
}

// New checks the options and returns a Proxy.
func New(options Options) (*Proxy, error) {
	rules, err := newPolicy(options)
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		log: rules.Log, totals: totals{started: time.Now()}, held: newHeldBytes(rules.MaxBodyBytes),
		panicWarnings: rate.Sometimes{Interval: time.Minute},
	}
	p.policy.Store(rules)
	p.backend = newBackend(options.Upstream, options.UpstreamKey, options.UpstreamTLS, &p.totals)
	if limits := rules.Gate; limits != nil {
		p.gate = gate.New(gate.Options{MaxWaiting: limits.MaxWaiting, MaxWait: limits.MaxWait, OnWaiting: p.totals.setAtGate})
	}
	return p, nil
}

// ServeHTTP forwards one request.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := p.newExchange(w, r)
	fault := failedInside // stands if serve panics
	defer func() { x.finish(fault) }()
	fault = x.serve()
}

// SetServer tells the Proxy the latest that is known of the server.
func (p *Proxy) SetServer(state ServerState) {
	p.backend.setState(state)
	if p.gate != nil {
		p.gate.Refill()
	}
}

// Load returns the present counts of inference requests.
func (p *Proxy) Load() Load {
	return p.totals.load(p.gate != nil, p.backend.view.Load().mostSlots() > 0)
}

// InFlight returns the unfinished inference requests as measured so far, oldest first.
func (p *Proxy) InFlight() []Record {
	exchanges := p.open.inFlight()
	records := make([]Record, len(exchanges))
	for i, x := range exchanges {
		records[i] = *x.progress()
	}
	return records
}

// Cancel ends the request with this id, and reports whether there was one.
func (p *Proxy) Cancel(id string) bool { return p.CancelAs(id, "") }

// CancelAs is Cancel, with the name of the admin's key for the Record.
func (p *Proxy) CancelAs(id, keyName string) bool {
	x := p.open.find(id)
	if x != nil {
		cancelled := *cancelledByAdmin
		cancelled.enderKey = keyName
		x.cancel(&cancelled)
	}
	return x != nil
}

// Close ends the requests that are still open, waits for their Records, and refuses new ones.
func (p *Proxy) Close() {
	p.backend.probes.close()
	p.open.close()
	p.backend.client.Close()
}

// survive is deferred wherever the proxy observes, so that a bug there costs a figure and not a
// reply. The panic's value could quote a prompt, so only its type is logged.
func (p *Proxy) survive() {
	if cause := recover(); cause != nil {
		p.panicWarnings.Do(func() {
			p.log.Error("measuring a request failed, which is a bug; serving goes on", "panic", fmt.Sprintf("%T", cause))
		})
	}
}
