package fleet

import (
	"reflect"

	"waitscope/internal/app/config"
	"waitscope/internal/server/status"
	"waitscope/proxy"
)

// member is a server's settings, which never change, and the watcher that may outlast them.
type member struct {
	config.Server
	*watcher
}

// newMember takes over what it can from the member of the same name, which may be nil.
func newMember(f *Fleet, server config.Server, old *member) (*member, error) {
	live := status.NewLive(server.Scrape.Upstream)
	if old != nil && old.Scrape.Upstream.String() == server.Scrape.Upstream.String() {
		live = old.status
		if old.Scrape.TLS != nil && server.Scrape.TLS != nil && old.Scrape.TLS.RootCAs.Equal(server.Scrape.TLS.RootCAs) {
			server.Scrape.TLS = old.Scrape.TLS // by which the proxy keeps its connections
		}
		if old.isWatchedLike(server) {
			return &member{server, old.watcher}, nil
		}
	}
	watcher, err := newWatcher(f, server, live)
	return &member{server, watcher}, err
}

func (m *member) isWatchedLike(server config.Server) bool {
	return m.Scrape.TLS == server.Scrape.TLS && reflect.DeepEqual(m.Scrape, server.Scrape) &&
		m.QueueEstimates == server.QueueEstimates && m.Listed == server.Listed
}

func (m *member) sharesWatcher(other *member) bool { return m.watcher == other.watcher }

func (m *member) upstream() proxy.Upstream {
	return proxy.Upstream{
		Name: m.Name, URL: m.Scrape.Upstream, Key: m.Scrape.Key, TLS: m.Scrape.TLS, Limit: m.Limit, Models: m.Models,
		OnInference: m.onInference, OnOutput: m.scraper.ReplyFlowing, OnUnreachable: m.scraper.Refresh,
	}
}

func (m *member) start() {
	m.autoLimit.Store(m.AutoLimit)
	m.startScraping()
}
