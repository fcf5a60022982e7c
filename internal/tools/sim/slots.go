package sim

import (
	"context"
	"slices"
	"sync"
)

// slot runs one request at a time, and remembers the last prompt as its prefix cache.
type slot struct {
	busy   bool
	cached []string
}

// slots hands out slots in order of arrival.
type slots struct {
	mu      sync.Mutex // guards both lists and each slot's busy; cached belongs to the slot's holder
	all     []*slot
	waiting []chan *slot
}

func newSlots(count int) *slots {
	s := &slots{}
	for range count {
		s.all = append(s.all, &slot{})
	}
	return s
}

// acquire returns nil if ctx ends first.
func (s *slots) acquire(ctx context.Context, prompt []string) *slot {
	s.mu.Lock()
	if free := s.bestFree(prompt); free != nil {
		free.busy = true
		s.mu.Unlock()
		return free
	}
	turn := make(chan *slot, 1)
	s.waiting = append(s.waiting, turn)
	s.mu.Unlock()

	select {
	case given := <-turn:
		return given
	case <-ctx.Done():
	}
	s.mu.Lock()
	s.waiting = slices.DeleteFunc(s.waiting, func(other chan *slot) bool { return other == turn })
	s.mu.Unlock()
	if len(turn) > 0 {
		s.release(<-turn)
	}
	return nil
}

func (s *slots) bestFree(prompt []string) *slot {
	var best *slot
	for _, candidate := range s.all {
		if !candidate.busy && (best == nil || sharedPrefix(candidate.cached, prompt) > sharedPrefix(best.cached, prompt)) {
			best = candidate
		}
	}
	return best
}

func (s *slots) release(held *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 {
		held.busy = false
		return
	}
	s.waiting[0] <- held
	s.waiting = s.waiting[1:]
}

func (s *slots) load() (running, waiting int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, each := range s.all {
		if each.busy {
			running++
		}
	}
	return running, len(s.waiting)
}
