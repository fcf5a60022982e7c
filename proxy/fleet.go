package proxy

import (
	"slices"
	"time"
)

// fleet is the servers in force, in the order of the options. It never changes.
type fleet []*backend

func (p *Proxy) backends() fleet { return *p.fleet.Load() }

func (f fleet) named(name string) *backend {
	if i := slices.IndexFunc(f, func(b *backend) bool { return b.name == name }); i >= 0 {
		return f[i]
	}
	return nil
}

func (f fleet) where(keep func(*backend) bool) (kept fleet) {
	for _, b := range f {
		if keep(b) {
			kept = append(kept, b)
		}
	}
	return kept
}

// setUpstreams keeps what is known of each server whose name and address stay.
func (p *Proxy) setUpstreams(upstreams []Upstream) {
	before, after := p.backends(), make(fleet, len(upstreams))
	for i, settings := range upstreams {
		if old := before.named(settings.Name); old != nil && old.address.String() == settings.URL.String() {
			after[i] = old
			old.configure(settings)
		} else {
			after[i] = newBackend(p, settings)
		}
	}
	p.fleet.Store(&after)
	for _, old := range before {
		if !slices.Contains(after, old) {
			old.close()
			p.routing.forget(old.name)
		}
	}
	if len(after) > 1 {
		for _, b := range after {
			b.catalog.lookUp()
		}
	}
}

// SetServer tells the Proxy the latest that is known of its first server.
func (p *Proxy) SetServer(state ServerState) { p.SetUpstream(p.backends()[0].name, state) }

// SetUpstream tells the Proxy the latest that is known of one server.
func (p *Proxy) SetUpstream(name string, state ServerState) {
	if server := p.backends().named(name); server != nil {
		server.setState(state)
		p.gate.Refill()
	}
}

// Drain stops new requests from going to a server, or lets them again. It reports whether there is one of this name.
func (p *Proxy) Drain(name string, on bool) (found bool) {
	server := p.backends().named(name)
	if server == nil {
		return false
	}
	server.update(func() { server.draining = on })
	p.gate.Refill()
	return true
}

// UpstreamLoad is the proxy's own view of one server.
type UpstreamLoad struct {
	Name           string
	Down, Draining bool
	InFlight       int      // inference requests that were given to it
	Limit          int      // the gate's; 0 is none
	Server         *Level   // as in Load
	Models         []string // known only where there are several servers
}

// Upstreams returns the servers in the order of the options.
func (p *Proxy) Upstreams() []UpstreamLoad {
	servers, gate := p.backends(), p.policy.Load().Gate
	loads := make([]UpstreamLoad, len(servers))
	for i, b := range servers {
		load := UpstreamLoad{Name: b.name, Down: b.health.isDown(), Limit: b.setUp("", gate).gateLimit}
		b.update(func() {
			load.Draining, load.InFlight = b.draining, b.placed
			if b.view.Load().mostSlots() > 0 {
				load.Server = new(readLevel(&b.inQueue, time.Since(p.totals.started)))
			}
		})
		for _, model := range b.catalog.lists().openAI {
			load.Models = append(load.Models, model.Name)
		}
		loads[i] = load
	}
	return loads
}
