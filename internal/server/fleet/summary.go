package fleet

import (
	"errors"
	"sync"

	"waitscope/internal/server/status"
	"waitscope/proxy"
)

// Summary returns the servers' figures, and keeps them fresh for as long as somebody asks. The one
// server of --upstream gets no row of its own, unless it has been drained.
func (f *Fleet) Summary() status.Summary {
	list, whole := f.list(), f.proxy.Load()
	rows := f.rows(list)
	var searching sync.WaitGroup
	for i, m := range list {
		searching.Go(func() { m.status.AddProcess(&rows[i].Summary, m.scraper.Latest()) })
	}
	searching.Wait()
	if len(rows) > 1 {
		summary := f.total.Total(rows, whole)
		summary.Upstreams = rows
		return summary
	}
	summary := list[0].summary(whole)
	list[0].status.AddProcess(&summary, list[0].scraper.Latest())
	if list[0].Listed || rows[0].Routing == status.RoutingDraining || rows[0].Routing == status.RoutingDrained {
		summary.Upstreams = rows
	}
	return summary
}

// Rows returns each server's figures at once, and so without those of its process.
func (f *Fleet) Rows() []status.Upstream { return f.rows(f.list()) }

func (f *Fleet) rows(list members) []status.Upstream {
	loads, whole := f.proxy.Upstreams(), f.proxy.Load()
	awaitingToken := map[string]int{}
	if len(list) > 1 {
		for _, r := range f.proxy.InFlight() {
			if r.Stream != nil && *r.Stream && r.SentMs != nil && r.TTFTMs == nil {
				awaitingToken[r.Upstream]++
			}
		}
	}
	rows := make([]status.Upstream, len(list))
	for i, m := range list {
		own, load := loadNamed(loads, m.Name), whole
		if len(list) > 1 {
			load = proxy.Load{InFlight: proxy.Level{Now: own.InFlight}, AwaitingToken: awaitingToken[m.Name], Server: own.Server}
		}
		rows[i] = status.NewUpstream(m.Name, m.Scrape.Upstream.String(), own, m.summary(load))
	}
	return rows
}

func (w *watcher) summary(load proxy.Load) status.Summary {
	w.scraper.Refresh()
	summary := w.status.Summary(w.scraper.Latest(), load)
	if sources, batches := w.queueTimes.Sources(); batches {
		summary.QueueTimes = &status.QueueTimes{Sources: sources}
		if options := &w.fleet.options; options.Spans != nil {
			summary.QueueTimes.SpanReceiver = &options.SpanReceiver
			summary.QueueTimes.SpansReceived = options.Spans.Received()
		}
	}
	return summary
}

// Ready returns why no server would take a request now. The error names none, since it is shown without a key.
func (f *Fleet) Ready() (err error) {
	list, loads := f.list(), f.proxy.Upstreams()
	for _, m := range list {
		m.scraper.Refresh()
	}
	for _, m := range list {
		if err = m.ready(loadNamed(loads, m.Name)); err == nil {
			return nil
		}
	}
	if len(list) > 1 {
		return errors.New("every model server is down, loading or drained")
	}
	return err
}

func (w *watcher) ready(load proxy.UpstreamLoad) error {
	switch server := w.scraper.Latest(); {
	case server.Loading:
		return errors.New("the model server is loading")
	case server.Up == nil:
		return errors.New("the model server has not answered yet")
	case !*server.Up || load.Down:
		return errors.New("the model server is down")
	case load.Draining:
		return errors.New("the model server is drained")
	}
	return nil
}
