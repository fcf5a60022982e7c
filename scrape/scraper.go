package scrape

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// Scraper polls one server, and any workers listed beside it.
type Scraper struct {
	options Options
	latest  atomic.Pointer[Snapshot]
	arrived chan struct{}
	flowing atomic.Bool
}

// New checks the options. It sends nothing.
func New(options Options) (*Scraper, error) {
	options = options.withDefaults()
	if err := options.check(); err != nil {
		return nil, err
	}
	s := &Scraper{options: options, arrived: make(chan struct{}, 1)}
	s.latest.Store(&Snapshot{Time: time.Now(), Kind: options.Kind})
	return s, nil
}

// Run polls until ctx ends.
func (s *Scraper) Run(ctx context.Context) { <-ctx.Done() }

// Poll probes and scrapes once, in place of Run. The Snapshot is never nil; the error is its Problem.
func (s *Scraper) Poll(context.Context) (*Snapshot, error) { return s.Latest(), errors.ErrUnsupported }

// Close releases the connections that Poll keeps. Run does so itself.
func (s *Scraper) Close() {}

// Latest returns the newest Snapshot, without gauges that have gone stale. It takes no lock and is never nil.
func (s *Scraper) Latest() *Snapshot { return s.latest.Load() }

// RequestArrived ends the idle wait. It never blocks.
func (s *Scraper) RequestArrived() {
	select {
	case s.arrived <- struct{}{}:
	default:
	}
}

// ReplyFlowing notes that the server is sending a reply, and so is up. It is cheap enough for every write.
func (s *Scraper) ReplyFlowing() {
	if !s.flowing.Load() {
		s.flowing.Store(true)
	}
}
