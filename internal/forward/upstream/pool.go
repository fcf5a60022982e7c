package upstream

import (
	"slices"
	"sync"
	"time"
)

const maxIdle = 128

// idleChecks are the idle times at which the watched connection is looked at.
var idleChecks = [...]time.Duration{100 * time.Millisecond, time.Second}

// pool keeps idle connections. A request that meets a closing connection can be neither answered
// nor safely sent again, so the pool first watches one connection sit idle, and then reuses others
// for only half as long as that one stayed open.
type pool struct {
	mu      sync.Mutex
	window  time.Duration // 0 until a watched connection has shown that the server keeps connections
	watched *Conn
	idle    []*Conn // oldest first
	closed  bool
}

func (p *pool) get() *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	conn := p.idle[len(p.idle)-1]
	if time.Since(conn.idleSince) > p.window {
		p.dropIdle()
		return nil
	}
	if !stillOpen(conn.socket) { // the server has restarted, and may be another one now
		p.dropIdle()
		p.window = 0
		return nil
	}
	p.idle = p.idle[:len(p.idle)-1]
	conn.expiry.Stop()
	return conn
}

func (p *pool) put(conn *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conn.idleSince = time.Now()
	switch {
	case p.closed, len(p.idle) == maxIdle, p.window == 0 && p.watched != nil:
		conn.Abort()
	case p.window == 0:
		p.watched = conn
		conn.expiry = time.AfterFunc(idleChecks[0], func() { p.checkWatched(conn, 0) })
	default:
		p.idle = append(p.idle, conn)
		conn.expiry = time.AfterFunc(p.window, func() { p.expire(conn) })
	}
}

func (p *pool) checkWatched(watched *Conn, check int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if stillOpen(watched.socket) {
		p.window = idleChecks[check] / 2
		if next := check + 1; next < len(idleChecks) {
			watched.expiry = time.AfterFunc(idleChecks[next]-idleChecks[check], func() { p.checkWatched(watched, next) })
			return
		}
	}
	watched.Abort()
	p.watched = nil
}

func (p *pool) expire(conn *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.idle, conn); i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
		conn.Abort()
	}
}

func (p *pool) dropIdle() {
	for _, conn := range p.idle {
		conn.expiry.Stop()
		conn.Abort()
	}
	p.idle = nil
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.dropIdle()
	if p.watched != nil {
		p.watched.expiry.Stop()
		p.watched.Abort()
	}
}
