// Package gate holds requests beyond a server's capacity, and shares the slots fairly among keys.
package gate

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Why a request is turned away.
var (
	ErrFull    = errors.New("too many requests are waiting")
	ErrTooLong = errors.New("waited too long")
)

const maxPatience = 30 * time.Second

// Options configure a Gate. Its functions are called with the Gate's lock held.
type Options struct {
	Capacity   func(lane string) int // 0 is no limit; call Refill when it grows
	MaxWaiting int
	MaxWait    time.Duration
	OnWaiting  func(count int) // after each change of the number waiting
}

// Gate gives the next free slot by priority, then to the key with the least slot time lately.
type Gate struct {
	options Options

	mu        sync.Mutex
	scheduler *scheduler
}

// New returns an empty Gate.
func New(options Options) *Gate {
	return &Gate{options: options, scheduler: newScheduler(options.Capacity, min(maxPatience, options.MaxWait/2))}
}

// Enter waits for a slot of the lane. The caller gives it back with release, once or more.
func (g *Gate) Enter(ctx context.Context, lane, key string, priority int) (release func(), err error) {
	var t *ticket
	g.change(func(now time.Time) {
		t = g.scheduler.add(lane, key, priority, now)
		t.decided = make(chan error, 1)
		g.fill(t.lane, now)
		if g.scheduler.waiting > g.options.MaxWaiting {
			excess := g.scheduler.excess()
			g.scheduler.remove(excess, now)
			excess.decided <- ErrFull
		}
	})
	release = func() {
		g.change(func(now time.Time) {
			g.scheduler.remove(t, now)
			g.fill(t.lane, now)
		})
	}
	if err := g.await(ctx, t); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (g *Gate) await(ctx context.Context, t *ticket) error {
	if len(t.decided) > 0 {
		return <-t.decided
	}
	limit := time.NewTimer(g.options.MaxWait)
	defer limit.Stop()
	select {
	case err := <-t.decided:
		return err
	case <-limit.C:
		return ErrTooLong
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Refill hands out the slots that a change of capacity has freed.
func (g *Gate) Refill() {
	g.change(func(now time.Time) {
		for _, lane := range g.scheduler.lanes {
			g.fill(lane, now)
		}
	})
}

func (g *Gate) change(apply func(now time.Time)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.scheduler.waiting
	apply(time.Now())
	if g.scheduler.waiting != before {
		g.options.OnWaiting(g.scheduler.waiting)
	}
}

func (g *Gate) fill(l *lane, now time.Time) {
	for t := g.scheduler.grant(l, now); t != nil; t = g.scheduler.grant(l, now) {
		t.decided <- nil
	}
}
