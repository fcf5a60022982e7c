package proxy

import "time"

// Peers are the other processes that send to the same servers, as during an upgrade. With them, the gate's
// limits hold for all together. An empty model stands for the whole server. No method may block.
type Peers interface {
	// Add changes this process's count of requests. The others must see that before the call returns.
	Add(server, model string, requests int)
	// Await notes that a request here has found no room.
	Await(server, model string)
	// Others returns their count, and whether one that goes first has lately called Await.
	Others(server, model string) (requests int, awaited bool)
	// Notify sets what is called, many times a second, while there are others.
	Notify(onChange func())
}

type noPeers struct{}

func (noPeers) Add(string, string, int)           {}
func (noPeers) Await(string, string)              {}
func (noPeers) Others(string, string) (int, bool) { return 0, false }
func (noPeers) Notify(func())                     {}

// peersLinger is how long after another process's request a scrape may still show it.
const peersLinger = 2 * time.Second

func (b *backend) tellPeers(model string, requests int) {
	b.proxy.peers.Add(b.name, "", requests)
	if model != "" {
		b.proxy.peers.Add(b.name, model, requests)
	}
}

// withPeers adds the other processes' requests to ours. A server that an older one waits for counts as full.
func (b *backend) withPeers(model string, used, limit int) (int, int) {
	others, awaited := b.proxy.peers.Others(b.name, model)
	used += others
	if awaited {
		used = max(used, limit)
	}
	if limit > 0 && used >= limit {
		b.proxy.peers.Await(b.name, model)
	}
	return used, limit
}

// isShared reports whether the server has, or has just had, requests of another process.
func (b *backend) isShared(now time.Time) bool { return now.Sub(b.sharedAt) < peersLinger }

func (p *Proxy) onPeersChange() {
	now := time.Now()
	for _, b := range p.backends() {
		if others, _ := p.peers.Others(b.name, ""); others > 0 {
			b.update(func() { b.sharedAt = now })
		}
	}
	p.gate.Refill()
}
