// Package proxy is the client path: it checks keys, forwards requests to a model server unchanged,
// times the replies, and emits a Record for each.
package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"waitscope/internal/admit/access"
	"waitscope/internal/admit/gate"
	"waitscope/internal/forward/upstream"
)

// Proxy is an http.Handler in front of one model server. Give its http.Server no ReadTimeout or
// WriteTimeout: the Proxy sets deadlines that let a long stream live.
type Proxy struct {
	options  Options
	table    *access.Table
	origins  access.Origins
	upstream *upstream.Client
	ledger   *ledger
	gate     *gate.Gate // nil if there is none
	held     *heldBytes
	probes   *sharedProbes

	serverWarnings, keyWarnings, panicWarnings rate.Sometimes
}

// New checks the options and returns a Proxy.
func New(options Options) (*Proxy, error) {
	switch {
	case options.Upstream == nil || options.Upstream.Scheme != "http" && options.Upstream.Scheme != "https":
		return nil, errors.New("proxy: Upstream must be an http or https address")
	case options.Identify == nil && !options.NoAuth:
		return nil, errors.New("proxy: set Identify, or NoAuth to serve without keys")
	}
	options.ClientTimeout = cmp.Or(options.ClientTimeout, time.Minute)
	options.MaxBodyBytes = cmp.Or(options.MaxBodyBytes, 512<<20)
	options.MaxRequests = cmp.Or(options.MaxRequests, 20_000)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))

	origins, err := access.ParseOrigins(options.Origins)
	if err != nil {
		return nil, fmt.Errorf("proxy: %w", err)
	}
	rows := make([]access.Row, len(options.Routes))
	for i, route := range options.Routes {
		if rows[i], err = access.NewRow(route.Method, route.Path, route.Role); err != nil {
			return nil, fmt.Errorf("proxy: %w", err)
		}
	}
	p := &Proxy{
		options:  options,
		table:    access.NewTable(rows),
		origins:  origins,
		upstream: upstream.New(options.Upstream, options.UpstreamTLS),
		ledger:   newLedger(options.MaxRequests),
		held:     newHeldBytes(options.MaxBodyBytes),
		probes:   newSharedProbes(),

		serverWarnings: rate.Sometimes{Interval: time.Minute},
		keyWarnings:    rate.Sometimes{Interval: 10 * time.Minute},
		panicWarnings:  rate.Sometimes{Interval: time.Minute},
	}
	if options.Gate != nil {
		p.gate = p.newGate(*options.Gate)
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
	p.ledger.setServer(state)
	if p.gate != nil {
		p.gate.Refill()
	}
}

// Load returns the present counts of inference requests.
func (p *Proxy) Load() Load { return p.ledger.load(p.gate != nil) }

// InFlight returns the unfinished inference requests as measured so far, oldest first.
func (p *Proxy) InFlight() []Record {
	exchanges := p.ledger.inFlight()
	records := make([]Record, len(exchanges))
	for i, x := range exchanges {
		x.catchUp()
		records[i] = *x.meter.progress(p.ledger.hindsight(&x.entry))
	}
	return records
}

// Cancel ends the request with this id, and reports whether there was one.
func (p *Proxy) Cancel(id string) bool { return p.CancelAs(id, "") }

// CancelAs is Cancel, with the name of the admin's key for the Record.
func (p *Proxy) CancelAs(id, keyName string) bool {
	x := p.ledger.find(id)
	if x != nil {
		cancelled := *cancelledByAdmin
		cancelled.enderKey = keyName
		x.cancel(&cancelled)
	}
	return x != nil
}

// Close ends the requests that are still open, waits for their Records, and refuses new ones.
func (p *Proxy) Close() {
	p.probes.close()
	p.ledger.close()
	p.upstream.Close()
}

// survive is deferred wherever the proxy observes, so that a bug there costs a figure and not a
// reply. The panic's value could quote a prompt, so only its type is logged.
func (p *Proxy) survive() {
	if cause := recover(); cause != nil {
		p.panicWarnings.Do(func() {
			p.options.Log.Error("measuring a request failed, which is a bug; serving goes on", "panic", fmt.Sprintf("%T", cause))
		})
	}
}
