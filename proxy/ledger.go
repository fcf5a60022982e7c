package proxy

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"waitscope/internal/measure/wait"
)

const maxWarm = 1000

// ledger is what requests know of each other: which are open, and who is ahead in the server.
type ledger struct {
	started time.Time
	maxOpen int
	server  atomic.Pointer[serverView]
	pending sync.WaitGroup // of open exchanges

	mu                             sync.Mutex
	exchanges                      map[string]*exchange
	refusing                       bool
	inference, forwarded, awaiting int
	gateWaiting                    int
	inFlightLevel, gateLevel       wait.Level
	serverLevel                    wait.Level
	slots                          wait.Slots
	bypass                         wait.Bypass
	warm                           map[string]time.Time // slot sets with output since the last ServerState
}

// entry is one request's part in the ledger, whose lock guards it.
type entry struct {
	open, counted, forwarded, awaiting bool

	set   string
	warm  bool
	place *wait.Place
}

// arrival is the state that a request found.
type arrival struct {
	inFlight, gateWaiting int
	server                *serverView
}

// hindsight is what the ledger can add to a request's own observations.
type hindsight struct {
	waiting bool      // for a slot, by the replay
	slotAt  time.Time // when the replay gave it one
	warm    bool      // its model had answered since the server was last seen
}

func newLedger(maxOpen int) *ledger {
	l := &ledger{started: time.Now(), maxOpen: maxOpen, exchanges: map[string]*exchange{}, warm: map[string]time.Time{}}
	l.server.Store(newServerView(ServerState{}))
	return l
}

func (l *ledger) open(x *exchange) *failure {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.refusing:
		return busy(shutDown.reply.Code, "%s", shutDown.reply.Message)
	case len(l.exchanges) >= l.maxOpen:
		return busy("too_many_requests_open", "The proxy has %d requests open, which is its limit (see --max-requests).", l.maxOpen)
	}
	l.exchanges[x.id], x.entry.open = x, true
	l.pending.Add(1)
	return nil
}

// closed is called once an exchange's Record has been emitted.
func (l *ledger) closed(x *exchange) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if x.entry.open {
		delete(l.exchanges, x.id)
		l.pending.Done()
	}
}

func (l *ledger) close() {
	l.mu.Lock()
	l.refusing = true
	for _, x := range l.exchanges {
		x.cancel(shutDown)
	}
	l.mu.Unlock()
	l.pending.Wait()
}

func (l *ledger) arrive(e *entry) arrival {
	l.mu.Lock()
	defer l.mu.Unlock()
	found := arrival{l.inference, l.gateWaiting, l.server.Load()}
	e.counted = true
	l.inference++
	l.inFlightLevel.Set(l.inference, time.Since(l.started))
	return found
}

func (l *ledger) forward(e *entry, model string, streamed bool, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !e.counted { // an upload can outlast its exchange by a moment
		return
	}
	server := l.server.Load()
	e.forwarded, e.awaiting, e.set = true, streamed, server.slotSet(model)
	_, e.warm = l.warm[e.set]
	l.forwarded++
	l.bypass.Forwarded(l.forwarded)
	if streamed {
		l.awaiting++
	}
	if size := server.slots(e.set); size > 0 {
		e.place = l.slots.Arrive(e.set, size, now)
		l.serverLevel.Set(l.slots.Waiting(), now.Sub(l.started))
	}
}

func (l *ledger) output(e *entry, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopAwaiting(e)
	if len(l.warm) < maxWarm {
		l.warm[e.set] = now
	}
	if e.place != nil {
		l.slots.Output(e.place)
		l.serverLevel.Set(l.slots.Waiting(), now.Sub(l.started))
	}
}

func (l *ledger) stopAwaiting(e *entry) {
	if e.awaiting {
		e.awaiting = false
		l.awaiting--
	}
}

func (l *ledger) leave(e *entry) hindsight {
	l.mu.Lock()
	defer l.mu.Unlock()
	known, now := l.hindsightLocked(e), time.Now()
	l.stopAwaiting(e)
	if e.counted {
		l.inference--
		l.inFlightLevel.Set(l.inference, now.Sub(l.started))
	}
	if e.forwarded {
		l.forwarded--
	}
	if e.place != nil {
		l.slots.Leave(e.place, now)
		l.serverLevel.Set(l.slots.Waiting(), now.Sub(l.started))
	}
	e.counted, e.forwarded, e.place = false, false, nil
	return known
}

func (l *ledger) hindsight(e *entry) hindsight {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hindsightLocked(e)
}

func (l *ledger) hindsightLocked(e *entry) hindsight {
	if e.place == nil || l.bypass.Seen() {
		return hindsight{warm: e.warm}
	}
	return hindsight{waiting: e.place.Waiting, slotAt: e.place.SlotAt, warm: e.warm}
}

func (l *ledger) setGateWaiting(count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.gateWaiting = count
	l.gateLevel.Set(count, time.Since(l.started))
}

func (l *ledger) setServer(state ServerState) {
	view := newServerView(state)
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.server.Swap(view)
	maps.DeleteFunc(l.warm, func(_ string, at time.Time) bool { return at.Before(state.Time) })
	if state.Running != nil && state.Waiting != nil && state.SampledAt.After(before.SampledAt) {
		l.bypass.Scraped(*state.Running+*state.Waiting, l.forwarded)
	}
}

func (l *ledger) load(gated bool) Load {
	l.mu.Lock()
	defer l.mu.Unlock()
	read := func(level *wait.Level) Level {
		count, peak, integral := level.Read(time.Since(l.started))
		return Level{Now: count, Peak: peak, Integral: integral}
	}
	load := Load{InFlight: read(&l.inFlightLevel), AwaitingToken: l.awaiting}
	if gated {
		load.Gate = new(read(&l.gateLevel))
	}
	if l.server.Load().hasFixedSlots() {
		load.Server = new(read(&l.serverLevel))
	}
	return load
}

func (l *ledger) find(id string) *exchange {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.exchanges[id]
}

func (l *ledger) inFlight() []*exchange {
	l.mu.Lock()
	exchanges := make([]*exchange, 0, l.inference)
	for _, x := range l.exchanges {
		if x.entry.counted {
			exchanges = append(exchanges, x)
		}
	}
	l.mu.Unlock()
	slices.SortFunc(exchanges, func(a, b *exchange) int { return a.meter.arrived.Compare(b.meter.arrived) })
	return exchanges
}
