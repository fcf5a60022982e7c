package service

import (
	"bytes"
	"crypto/tls"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"waitscope/internal/app/config"
)

const certificatePoll = 2 * time.Second

// certificate follows the files of the proxy's own certificate, so that a renewed one needs no signal.
// A nil one does nothing.
type certificate struct {
	pair atomic.Pointer[tls.Certificate]
	log  *slog.Logger

	mu       sync.Mutex
	settings *config.Config
	timer    *time.Timer // nil once it is closed
	failures int         // in a row
}

func watchCertificate(settings *config.Config, log *slog.Logger) (*certificate, error) {
	pair, err := settings.Certificate()
	if err != nil {
		return nil, err
	}
	c := &certificate{log: log}
	c.set(settings, pair)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer = time.AfterFunc(certificatePoll, c.poll)
	return c, nil
}

func (c *certificate) tlsConfig() *tls.Config {
	if c == nil {
		return nil
	}
	return &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.pair.Load(), nil },
		MinVersion:     tls.VersionTLS12, NextProtos: []string{"http/1.1"},
	}
}

func (c *certificate) set(settings *config.Config, pair *tls.Certificate) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settings = settings
	c.pair.Store(pair)
}

func (c *certificate) poll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer == nil {
		return
	}
	defer c.timer.Reset(certificatePoll)
	pair, err := c.settings.Certificate()
	if err != nil {
		c.failures++
		if c.failures == 2 { // the first may have come between the writing of the two files
			c.log.Warn("keeping the last good certificate", "cause", err)
		}
		return
	}
	c.failures = 0
	if !slices.EqualFunc(pair.Certificate, c.pair.Load().Certificate, bytes.Equal) {
		c.pair.Store(pair)
		c.log.Info("the certificate has been renewed")
	}
}

func (c *certificate) close() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer.Stop()
	c.timer = nil
}
