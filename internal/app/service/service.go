// Package service joins the proxy to the servers, the keys and everything that consumes their
// Records and Snapshots, and serves the two addresses.
package service

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"waitscope/internal/admit/keys"
	"waitscope/internal/app/config"
	"waitscope/internal/server/fleet"
	"waitscope/internal/store/history"
	"waitscope/internal/store/requestlog"
	"waitscope/proxy"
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
	fleet      *fleet.Fleet
	spans      *spanReceiver // nil without --otlp-listen
	telemetry  *telemetry.Telemetry
	history    *history.Store
	requestLog *requestlog.Log // nil if there is none

	draining atomic.Bool
	failed   chan error
	shutdown sync.Once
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
	s.fleet.Start(s.proxy)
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
	servers, err := s.options.servers()
	if err != nil {
		return err
	}
	if err := s.openFleet(servers); err != nil {
		return err
	}
	if s.proxy, err = proxy.New(s.proxyOptions(s.fleet.Upstreams())); err != nil {
		return err
	}
	return s.openOutputs()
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
		s.clients.server.StopAccepting(0)
		if s.clients.server.Wait(ctx) != nil {
			s.options.Log.Warn("ending the requests that outlast --shutdown-timeout", "count", s.proxy.Load().InFlight.Now)
		}
		s.proxy.Close()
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
