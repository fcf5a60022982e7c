package service

import (
	"net/http"

	"waitscope/internal/server/serverstate"
	"waitscope/proxy"
	"waitscope/scrape"
)

// proxyOptions takes the server's address, key and certificates from the scraper's options, so that
// the two cannot differ.
func (s *Service) proxyOptions(server scrape.Options) proxy.Options {
	settings := &s.options.Config
	options := proxy.Options{
		Upstream: server.Upstream, UpstreamKey: server.Key, UpstreamTLS: server.TLS,
		Identify: s.identify, NoAuth: settings.NoAuth, Origins: settings.CORSOrigins,
		Instance: settings.Instance, UserHeader: settings.UserHeader, RequestUsage: settings.RequestUsage,
		ClientTimeout: settings.ClientTimeout, ReplyTimeout: settings.ReplyTimeout,
		MaxBodyBytes: int64(settings.MaxBodyMB) << 20, MaxRequests: settings.MaxRequests,
		OnRecord:    func(record *proxy.Record) { s.queueTimes.Add(record) },
		OnInference: s.onInference, OnOutput: s.scraper.ReplyFlowing,
		StartSpan: func(header http.Header) proxy.Span { return s.telemetry.StartSpan(header) },
		Status:    func() any { return s.summary() },
		Log:       s.options.Log,
	}
	for _, route := range settings.Routes {
		options.Routes = append(options.Routes, proxy.Route(route))
	}
	if on, limit, _ := settings.Gate(); on {
		options.Gate = &proxy.GateOptions{MaxConcurrent: limit, MaxWaiting: settings.GateMaxWaiting, MaxWait: settings.GateMaxWait}
	}
	return options
}

func (s *Service) onInference() {
	s.scraper.RequestArrived()
	s.history.Wake()
	s.queueTimes.Wake()
}

func (s *Service) onRecord(record *proxy.Record) {
	s.history.Add(record)
	if s.requestLog != nil {
		s.requestLog.Add(record)
	}
	s.status.Add(record)
	s.telemetry.Record(record)
	if s.options.OnRecord != nil {
		s.options.OnRecord(record)
	}
}

func (s *Service) onSnapshot(snapshot *scrape.Snapshot) {
	state := serverstate.Of(snapshot)
	if state.Slots == 0 {
		state.Slots = s.options.Config.ServerSlots
	}
	on, limit, _ := s.options.Config.Gate()
	auto := on && limit == 0
	if auto && state.Slots == 0 && snapshot.Models == nil {
		state.Limit = s.limitFinder.next(snapshot, s.proxy.Load())
	}
	s.proxy.SetServer(state)
	s.status.Observe(snapshot)
	s.history.AddSnapshot(snapshot)
	s.queueTimes.Wake()

	gauged := snapshot.Models == nil && snapshot.Figures.Running != nil && snapshot.Figures.Waiting != nil
	if auto && !gauged && snapshot.Kind != scrape.KindAuto && !snapshot.Loading && s.proxy.Load().Server == nil &&
		(snapshot.Models == nil || len(state.Loaded) > 0) {
		s.slotsWarning.Do(func() {
			s.options.Log.Warn("--max-concurrent auto holds nothing back while this server states neither its slots " +
				"nor its running and waiting requests; turn on its metrics, or give a number, or --server-slots")
		})
	}
}

func (s *Service) dropped() map[string]int64 {
	dropped := map[string]int64{"history": s.history.Health().Dropped}
	if s.requestLog != nil {
		dropped["request_log"] = s.requestLog.Dropped()
	}
	return dropped
}
