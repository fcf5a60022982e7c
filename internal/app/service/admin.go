package service

import (
	"errors"
	"net/http"

	"waitscope/internal/admit/access"
	"waitscope/internal/explain/admin"
	"waitscope/internal/server/status"
)

func (s *Service) adminHandler() http.Handler {
	if !s.admin.isLoopback() && !s.ring.Has(string(access.Monitor), string(access.Admin)) {
		s.options.Log.Warn("the admin address is off loopback, so it needs a key, and there is none for it; make one with `waitscope keys new NAME --role monitor`")
	}
	return admin.New(admin.Options{
		Identify: s.callerOf, Loopback: s.admin.isLoopback(), Hosts: s.options.Config.AdminHosts,
		Metrics: s.telemetry.Handler(), Status: s.summary, Ready: s.ready,
		Load: s.proxy.Load, InFlight: s.proxy.InFlight, Cancel: s.proxy.CancelAs,
		History: s.history, Log: s.options.Log,
	})
}

// summary keeps the figures fresh for as long as somebody asks for them.
func (s *Service) summary() status.Summary {
	s.scraper.Refresh()
	summary := s.status.Summary()
	summary.Draining = new(s.draining.Load())
	summary.QueueTimes = s.queueTimeSources()
	return summary
}

// ready returns why requests sent now would fail.
func (s *Service) ready() error {
	s.scraper.Refresh()
	switch server := s.scraper.Latest(); {
	case s.draining.Load():
		return errors.New("the proxy is shutting down")
	case server.Loading:
		return errors.New("the model server is loading")
	case server.Up == nil:
		return errors.New("the model server has not answered yet")
	case !*server.Up:
		return errors.New("the model server is down")
	}
	return nil
}
