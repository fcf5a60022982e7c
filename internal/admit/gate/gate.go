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

// Options configure a Gate. OnWaiting and each request's Place are called with the Gate's lock held.
type Options struct {
	MaxWaiting int
	MaxWait    time.Duration
	OnWaiting  func(count int) // after each change of the number waiting
}

// Gate gives the next free slot by priority, then to the key with the least slot time lately.
type Gate struct {
	options Options

	mu        sync.Mutex
	scheduler *Scheduler
}

// New returns an empty Gate.
func New(options Options) *Gate {
	return &Gate{options: options, scheduler: NewScheduler(options.MaxWait)}
}

// Enter waits until the request's Place has taken a slot. Place may have taken one even if there is
// an error. In either case the caller frees what it took, and then calls release.
func (g *Gate) Enter(ctx context.Context, request Request) (release func(), err error) {
	var t *Ticket
	g.change(func(now time.Time) {
		t = g.scheduler.Add(request, now)
		t.decided = make(chan error, 1)
		g.fill(now)
		if g.scheduler.waiting > g.options.MaxWaiting {
			excess := g.scheduler.Excess()
			g.scheduler.Remove(excess, now)
			excess.decided <- ErrFull
		}
	})
	release = func() {
		g.change(func(now time.Time) {
			g.scheduler.Remove(t, now)
			g.fill(now)
		})
	}
	err = g.await(ctx, t)
	if err != nil {
		release() // at once, so that Place is not asked again
	}
	return release, err
}

func (g *Gate) await(ctx context.Context, t *Ticket) error {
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

// Refill hands out the slots that something other than a release has freed.
func (g *Gate) Refill() { g.change(g.fill) }

func (g *Gate) change(apply func(now time.Time)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.scheduler.waiting
	apply(time.Now())
	if g.scheduler.waiting != before {
		g.options.OnWaiting(g.scheduler.waiting)
	}
}

func (g *Gate) fill(now time.Time) {
	g.scheduler.Grant(now, func(t *Ticket) { t.decided <- nil })
}
