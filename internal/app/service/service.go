// Package service joins the proxy to the scraper, the keys and everything that consumes their
// Records and Snapshots, and serves the two addresses.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"waitscope/internal/admit/keys"
	"waitscope/internal/app/config"
	"waitscope/internal/app/version"
	"waitscope/internal/measure/queuetime"
	"waitscope/internal/server/status"
	"waitscope/internal/store/history"
	"waitscope/internal/store/requestlog"
	"waitscope/proxy"
	"waitscope/scrape"
	"waitscope/telemetry"
)

// Options are what a Service is started with.
type Options struct {
	Config  config.Config
	DataDir string
	Log     *slog.Logger // nil is silent; it must not block
	Stdout  io.Writer    // for the request log "-"

	// Keys are client keys, by name, beside those of the key file, the config and the environment.
	Keys map[string]string
	// Isolated leaves out the keys in the environment, the server's too.
	Isolated bool
	OnRecord func(*proxy.Record) // may be nil; it must not block
}

// Service is a running proxy.
type Service struct {
	options        Options
	clients, admin *address

	ring       *keys.Ring
	proxy      *proxy.Proxy
	scraper    *scrape.Scraper
	queueTimes *queuetime.Resolver
	spans      *spanReceiver // nil without --otlp-listen
	status     *status.Live
	telemetry  *telemetry.Telemetry
	history    *history.Store
	requestLog *requestlog.Log // nil if there is none

	stopScraping context.CancelFunc
	scraping     sync.WaitGroup
	draining     atomic.Bool
	failed       chan error
	shutdown     sync.Once
	slotsWarning sync.Once
	limitFinder  limitFinder
}

// Start opens everything and serves in the background.
func Start(options Options) (*Service, error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	s := &Service{options: options, failed: make(chan error, 2)}
	if err := s.open(); err != nil {
		s.closeAddresses()
		s.closeOutputs()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stopScraping = stop
	s.scraping.Go(func() { s.scraper.Run(ctx) })
	s.serveSpans()
	s.clients.serve(s.proxy, s.failed)
	s.admin.serve(s.adminHandler(), s.failed)
	return s, nil
}

func (s *Service) open() (err error) {
	settings, log := &s.options.Config, s.options.Log
	if s.clients, err = listen("--listen", settings.Listen, settings, log); err != nil {
		return err
	}
	if s.admin, err = listen("--admin-listen", settings.AdminListen, settings, log); err != nil {
		return err
	}
	if settings.Instance == "" {
		host, _ := os.Hostname()
		settings.Instance = net.JoinHostPort(cmp.Or(host, "localhost"), s.clients.port())
	}
	if s.ring, err = keys.Open(s.options.DataDir, s.options.fixedKeys(), log); err != nil {
		return err
	}
	scraping, err := config.ScrapeOptions(*settings)
	if err != nil {
		return err
	}
	if s.options.Isolated {
		scraping.Key = ""
	}
	scraping.Log, scraping.OnSnapshot = log, s.onSnapshot
	scraping.Busy = func() bool { return s.proxy.Load().InFlight.Now > 0 }
	if s.scraper, err = scrape.New(scraping); err != nil {
		return err
	}
	if s.proxy, err = proxy.New(s.proxyOptions(scraping)); err != nil {
		return err
	}
	s.proxy.SetServer(proxy.ServerState{Slots: settings.ServerSlots}) // until the first Snapshot
	s.status = status.NewLive(status.Options{Latest: s.scraper.Latest, Load: s.proxy.Load, Upstream: scraping.Upstream})
	if err := s.openQueueTimes(); err != nil {
		return err
	}
	return s.openOutputs(scraping)
}

func (s *Service) openOutputs(scraping scrape.Options) (err error) {
	settings, log := &s.options.Config, s.options.Log
	if settings.RequestLog != "" {
		if s.requestLog, err = requestlog.Open(settings.RequestLog, s.options.Stdout, log); err != nil {
			return fmt.Errorf("--request-log: %w", err)
		}
	}
	stored := history.Options{
		Dir: s.options.DataDir, Instance: settings.Instance, InFlight: s.unrecorded, Log: log,
		MaxAge: settings.HistoryMaxAge, MaxBytes: int64(settings.HistoryMaxMB) << 20,
	}
	if settings.NoHistory {
		s.history = history.InMemory(stored)
	} else if s.history, err = history.Open(stored); err != nil {
		return err
	}
	s.telemetry, err = telemetry.New(context.Background(), telemetry.Options{
		Endpoint: settings.OTLPEndpoint, Protocol: settings.OTLPProtocol, Logs: settings.OTLPLogs, ServerSpans: s.spans != nil,
		Instance: settings.Instance, Version: version.String(), Upstream: scraping.Upstream,
		Load: s.proxy.Load, Snapshot: s.scraper.Latest, Dropped: s.dropped, Log: log,
	})
	return err
}

// URL returns where clients connect.
func (s *Service) URL() string { return s.clients.url() }

// AdminURL returns the admin address.
func (s *Service) AdminURL() string { return s.admin.url() }

// Failed yields an error if one of the addresses stops serving by itself.
func (s *Service) Failed() <-chan error { return s.failed }

// Shutdown takes no more requests, lets the open ones finish for up to the shutdown timeout, and
// flushes every output.
func (s *Service) Shutdown() {
	s.shutdown.Do(func() {
		s.draining.Store(true)
		ctx, cancel := context.WithTimeout(context.Background(), s.options.Config.ShutdownTimeout)
		defer cancel()
		if err := s.clients.server.Shutdown(ctx); errors.Is(err, context.DeadlineExceeded) {
			s.options.Log.Warn("ending the requests that outlast --shutdown-timeout", "count", s.proxy.Load().InFlight.Now)
		}
		s.proxy.Close()
		s.stopScraping()
		s.scraping.Wait()
		s.closeAddresses()
		s.closeOutputs()
	})
}

func (s *Service) closeAddresses() {
	for _, address := range []*address{s.clients, s.admin} {
		if address != nil {
			address.close()
		}
	}
}

// closeOutputs closes them side by side, so that the slowest alone sets the time.
func (s *Service) closeOutputs() {
	s.closeQueueTimes()
	var closing sync.WaitGroup
	if s.telemetry != nil {
		closing.Go(s.telemetry.Shutdown)
	}
	if s.requestLog != nil {
		closing.Go(s.requestLog.Close)
	}
	if s.ring != nil {
		closing.Go(s.ring.Close)
	}
	if s.history != nil {
		if err := s.history.Close(); err != nil {
			s.options.Log.Warn("closing the history", "cause", err)
		}
	}
	closing.Wait()
}
