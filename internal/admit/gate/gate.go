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

// Limits bound the queue.
type Limits struct {
	MaxWaiting int
	MaxWait    time.Duration
}

// Gate gives the next free slot by priority, then to the key with the least slot time lately.
type Gate struct {
	onWaiting func(count int)

	mu        sync.Mutex
	limits    Limits
	scheduler *Scheduler
	due       *time.Timer // for requests that hold out; nil until one has
}

// New returns an empty Gate. It calls onWaiting after each change of the number waiting. That and
// each request's Place are called with the Gate's lock held.
func New(limits Limits, onWaiting func(count int)) *Gate {
	return &Gate{onWaiting: onWaiting, limits: limits, scheduler: NewScheduler(limits.MaxWait)}
}

// SetLimits applies to the requests that come later.
func (g *Gate) SetLimits(limits Limits) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.limits, g.scheduler.patience = limits, patienceFor(limits.MaxWait)
}

// Pass is one request's way through a Gate. It ends with Leave, once the caller has freed whatever
// the request's Place took.
type Pass struct {
	gate     *Gate
	ticket   *Ticket
	deadline time.Time
	waited   bool
}

// Enter queues a request.
func (g *Gate) Enter(request Request) *Pass {
	pass := &Pass{gate: g}
	g.change(func(now time.Time) {
		pass.ticket, pass.deadline = g.scheduler.Add(request, now), now.Add(g.limits.MaxWait)
		pass.ticket.decided = make(chan error, 1)
		g.fill(now)
		pass.waited = !pass.ticket.running
		if g.scheduler.waiting > g.limits.MaxWaiting {
			excess := g.scheduler.Excess()
			g.scheduler.Remove(excess, now)
			excess.decided <- ErrFull
		}
	})
	return pass
}

// Wait returns once the request's Place has taken a slot. It may have taken one even if there is an error.
func (p *Pass) Wait(ctx context.Context) (err error) {
	if len(p.ticket.decided) > 0 {
		return <-p.ticket.decided
	}
	limit := time.NewTimer(time.Until(p.deadline))
	defer limit.Stop()
	select {
	case err := <-p.ticket.decided:
		return err
	case <-limit.C:
		err = ErrTooLong
	case <-ctx.Done():
		err = ctx.Err()
	}
	p.Leave() // at once, so that Place is not asked again
	return err
}

// Waited reports whether the request found no slot when it came.
func (p *Pass) Waited() bool { return p.waited }

// Requeue gives a request whose slot turned out useless its old place back. Wait follows.
func (p *Pass) Requeue() {
	p.gate.change(func(now time.Time) {
		p.gate.scheduler.Requeue(p.ticket, now)
		p.gate.fill(now)
	})
}

// Leave may be called more than once.
func (p *Pass) Leave() {
	p.gate.change(func(now time.Time) {
		p.gate.scheduler.Remove(p.ticket, now)
		p.gate.fill(now)
	})
}

// Refill hands out the slots that something other than a Leave has freed.
func (g *Gate) Refill() { g.change(g.fill) }

func (g *Gate) change(apply func(now time.Time)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.scheduler.waiting
	apply(time.Now())
	if g.scheduler.waiting != before {
		g.onWaiting(g.scheduler.waiting)
	}
}

func (g *Gate) fill(now time.Time) {
	if g.scheduler.waiting == 0 {
		return
	}
	due := g.scheduler.Grant(now, func(t *Ticket) { t.decided <- nil })
	switch wait := max(time.Millisecond, due.Sub(now)); {
	case due.IsZero():
	case g.due == nil:
		g.due = time.AfterFunc(wait, g.Refill)
	default:
		g.due.Reset(wait)
	}
}
