package proxy

import (
	"sync"
	"time"

	"waitscope/internal/measure/wait"
)

// Load is the proxy's own count of inference requests, kept from events rather than from samples.
type Load struct {
	InFlight      Level
	AwaitingToken int    // streams that are forwarded and have had no token yet
	Gate          *Level // waiting at the gate; nil while there is no gate
	Server        *Level // forwarded beyond the server's slots; nil unless their number is known and fixed
}

// Level is a count that rises and falls.
type Level struct {
	Now             int
	Peak            int           // the highest of the last minute
	Integral        time.Duration // the count summed over time, since the proxy started; it stops at the longest Duration
	IntegralSeconds float64       // the same, with no limit
}

// totals keeps the Load of the whole proxy.
type totals struct {
	started time.Time

	mu                        sync.Mutex
	inFlight, atGate, inQueue wait.Level
	awaitingToken             int
}

// arrive counts a request, and returns how many others were in flight, and at the gate.
func (t *totals) arrive() (inFlight, atGate int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	inFlight = t.inFlight.Count()
	t.inFlight.Set(inFlight+1, time.Since(t.started))
	return inFlight, t.atGate.Count()
}

func (t *totals) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight.Set(t.inFlight.Count()-1, time.Since(t.started))
}

func (t *totals) setAtGate(count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.atGate.Set(count, time.Since(t.started))
}

// addInQueue takes a change in one server's queue.
func (t *totals) addInQueue(change int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inQueue.Set(t.inQueue.Count()+change, time.Since(t.started))
}

func (t *totals) countAwaitingToken(awaiting bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if awaiting {
		t.awaitingToken++
	} else {
		t.awaitingToken--
	}
}

func (t *totals) load(gated, fixedSlots bool) Load {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Since(t.started)
	load := Load{InFlight: readLevel(&t.inFlight, now), AwaitingToken: t.awaitingToken}
	if gated {
		load.Gate = new(readLevel(&t.atGate, now))
	}
	if fixedSlots {
		load.Server = new(readLevel(&t.inQueue, now))
	}
	return load
}

func readLevel(level *wait.Level, now time.Duration) Level {
	count, peak, integral := level.Read(now)
	return Level{Now: count, Peak: peak, Integral: integral, IntegralSeconds: level.Seconds()}
}
