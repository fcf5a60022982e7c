package proxy

import (
	"time"

	"waitscope/internal/measure/wait"
)

// placement is one inference request's part in a backend, whose lock guards it.
type placement struct {
	backend *backend
	lane    string

	forwarded, awaitingToken, left bool

	set   string
	warm  bool
	place *wait.Place
}

// serverSide is what the backend can add to a request's own observations.
type serverSide struct {
	waiting bool      // for a slot, by the replay
	slotAt  time.Time // when the replay gave it one
	warm    bool      // its model had answered since the server was last seen
}

// update makes a change under the backend's lock, and passes its effect on to the totals.
func (p *placement) update(change func(*backend)) {
	b := p.backend
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.left { // an upload can outlast its exchange by a moment
		return
	}
	waiting, awaiting := b.slots.Waiting(), p.awaitingToken
	change(b)
	b.totals.addInServer(b.slots.Waiting()-waiting, oneIf(p.awaitingToken)-oneIf(awaiting))
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (p *placement) noteSent(model string, streamed bool, now time.Time) {
	p.update(func(b *backend) {
		server := b.view.Load()
		p.forwarded, p.awaitingToken, p.set = true, streamed, server.slotSet(model)
		_, p.warm = b.warm[p.set]
		b.forwarded++
		b.bypass.Forwarded(b.forwarded)
		if size := server.slots(p.set); size > 0 {
			p.place = b.slots.Arrive(p.set, size, now)
		}
	})
}

func (p *placement) noteOutput(now time.Time) {
	p.update(func(b *backend) {
		p.awaitingToken = false
		if len(b.warm) < maxWarm {
			b.warm[p.set] = now
		}
		if p.place != nil {
			b.slots.Output(p.place)
		}
	})
}

func (p *placement) leave() (side serverSide) {
	p.update(func(b *backend) {
		side = p.serverSideLocked()
		p.left, p.awaitingToken = true, false
		b.placed[p.lane]--
		if b.placed[p.lane] == 0 {
			delete(b.placed, p.lane)
		}
		b.forwarded -= oneIf(p.forwarded)
		if p.place != nil {
			b.slots.Leave(p.place, time.Now())
			p.place = nil
		}
	})
	return side
}

func (p *placement) serverSide() serverSide {
	p.backend.mu.Lock()
	defer p.backend.mu.Unlock()
	return p.serverSideLocked()
}

func (p *placement) serverSideLocked() serverSide {
	if p.place == nil || p.backend.bypass.Seen() {
		return serverSide{warm: p.warm}
	}
	return serverSide{waiting: p.place.Waiting, slotAt: p.place.SlotAt, warm: p.warm}
}
