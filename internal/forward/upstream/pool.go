package upstream

import (
	"slices"
	"sync"
	"time"

	"waitscope/internal/forward/socket"
)

const (
	maxIdle    = 128
	suspension = time.Hour
)

// keeping is how a server's idle connections are treated.
type keeping struct {
	proof   time.Duration // one that stays open this long is not being closed
	longest time.Duration
	// holdsThread is set if each connection takes one of a few threads in the server.
	holdsThread bool
}

var (
	// Most model servers close an idle connection after 5 s.
	plainKeeping    = keeping{proof: 20 * time.Millisecond, longest: 4 * time.Second}
	llamaCppKeeping = keeping{proof: 100 * time.Millisecond, longest: time.Second, holdsThread: true}
)

// pool keeps idle connections. A request that meets a closing connection can be neither answered nor
// safely sent again, so one is reused for only half as long as another has been seen to stay open.
type pool struct {
	mu         sync.Mutex
	keeping    keeping
	stayedOpen time.Duration // 0 until the server has shown that it keeps connections
	idle       []*Conn       // oldest first
	sweep      *time.Timer   // set while any is idle
	unusedTill time.Time
	closed     bool
}

func (p *pool) get() *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if len(p.idle) > 0 && !p.isRecent(p.idle[len(p.idle)-1], now) {
		p.watchOldest(now)
	}
	if len(p.idle) == 0 {
		return nil
	}
	last := len(p.idle) - 1
	conn := p.idle[last]
	switch {
	case !p.isRecent(conn, now):
		if p.keeping.holdsThread {
			p.dropFrom(1)
		}
		return nil
	case !socket.IsQuiet(conn.socket): // the server has restarted, and may be another one now
		p.dropFrom(0)
		p.stayedOpen = 0
		return nil
	}
	p.idle = p.idle[:last]
	return conn
}

func (p *pool) isRecent(conn *Conn, now time.Time) bool {
	return now.Sub(conn.idleSince) < p.stayedOpen/2
}

// watchOldest drops the connections that the server has closed, and learns from the oldest that it has not.
func (p *pool) watchOldest(now time.Time) {
	for len(p.idle) > 0 {
		oldest := p.idle[0]
		age := now.Sub(oldest.idleSince)
		if age < p.keeping.proof {
			return
		}
		open := socket.IsQuiet(oldest.socket)
		switch {
		case open:
			p.stayedOpen = max(p.stayedOpen, age)
		case age < p.stayedOpen:
			p.stayedOpen = 0
		}
		if open && age < p.keeping.longest {
			return
		}
		oldest.Abort()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
}

func (p *pool) put(conn *Conn, keeping keeping) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conn.idleSince, conn.pool, p.keeping = time.Now(), p, keeping
	watchedOnly := keeping.holdsThread && p.stayedOpen == 0 && len(p.idle) > 0
	if p.closed || len(p.idle) == maxIdle || watchedOnly || conn.idleSince.Before(p.unusedTill) {
		conn.Abort()
		return
	}
	p.idle = append(p.idle, conn)
	if p.sweep == nil {
		p.sweep = time.AfterFunc(keeping.proof, p.sweepIdle)
	}
}

// sweepIdle runs each time the oldest connection's age has doubled, and when it is to be closed.
func (p *pool) sweepIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.watchOldest(now)
	if len(p.idle) == 0 {
		p.sweep = nil
		return
	}
	age := now.Sub(p.idle[0].idleSince)
	p.sweep.Reset(min(max(age, p.keeping.proof), p.keeping.longest-age))
}

// suspend stops reuse for a while, since it has lost a request or might.
func (p *pool) suspend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropFrom(0)
	p.stayedOpen, p.unusedTill = 0, time.Now().Add(suspension)
}

func (p *pool) dropFrom(first int) {
	for _, conn := range p.idle[first:] {
		conn.Abort()
	}
	p.idle = slices.Delete(p.idle, first, len(p.idle))
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.dropFrom(0)
	if p.sweep != nil {
		p.sweep.Stop()
	}
}
