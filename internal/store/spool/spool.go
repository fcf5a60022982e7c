// Package spool hands work to an output that may be slow or stuck, without ever waiting for it.
package spool

import (
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// closeTimeout is how long a stuck output may hold up shutdown.
const closeTimeout = 2 * time.Second

// Spool is a bounded queue with one goroutine that empties it.
type Spool[T any] struct {
	limit   int
	wake    chan struct{}
	done    chan struct{}
	dropped atomic.Int64

	mu      sync.Mutex
	pending []T
	closed  bool
}

// New starts a Spool that holds up to limit items. It calls write with all that are pending, and
// write returns how many of them it lost.
func New[T any](limit int, write func([]T) (lost int)) *Spool[T] {
	s := &Spool[T]{limit: limit, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go func() {
		defer close(s.done)
		for closed := false; !closed; {
			<-s.wake
			s.mu.Lock()
			batch := s.pending
			s.pending, closed = nil, s.closed
			s.mu.Unlock()
			if len(batch) > 0 {
				s.dropped.Add(int64(write(batch)))
			}
		}
	}()
	return s
}

// Add queues an item, and reports false if it had to drop it.
func (s *Spool[T]) Add(item T) bool {
	s.mu.Lock()
	queued := !s.closed && len(s.pending) < s.limit
	if queued {
		s.pending = append(s.pending, item)
	} else {
		s.dropped.Add(1)
	}
	s.mu.Unlock()
	s.signal()
	return queued
}

func (s *Spool[T]) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Dropped returns how many items have been lost.
func (s *Spool[T]) Dropped() int64 { return s.dropped.Load() }

// Close writes what is pending, and reports false if the output is stuck.
func (s *Spool[T]) Close() bool {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.signal()
	select {
	case <-s.done:
		return true
	case <-time.After(closeTimeout):
		return false
	}
}

const maxWrites = 1000

// Writer is an io.Writer for a log. It never blocks and never fails; it drops instead.
type Writer struct{ *Spool[[]byte] }

// NewWriter returns a Writer to w.
func NewWriter(w io.Writer) Writer {
	return Writer{New(maxWrites, func(writes [][]byte) int {
		if _, err := w.Write(slices.Concat(writes...)); err != nil {
			return len(writes)
		}
		return 0
	})}
}

func (w Writer) Write(p []byte) (int, error) {
	w.Add(slices.Clone(p))
	return len(p), nil
}
