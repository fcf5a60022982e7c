package socket

import (
	"errors"
	"os"
	"sync"
	"time"
)

// deadline moves the socket's own deadline only when that would otherwise come too late. Each move
// changes a timer, which can wake another thread, and a request puts its deadlines off several times.
type deadline struct {
	set func(time.Time) error

	mu            sync.Mutex
	wanted, armed time.Time
}

func (d *deadline) want(at time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.wanted = at
	if at.IsZero() || !d.armed.IsZero() && !at.Before(d.armed) {
		return nil
	}
	d.armed = at
	return d.set(at)
}

// cameEarly reports whether err is from a deadline that has been put off, so that the call should be made again.
func (d *deadline) cameEarly(err error) bool {
	if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.wanted.IsZero() && !time.Now().Before(d.wanted) {
		return false
	}
	d.armed = d.wanted
	return d.set(d.wanted) == nil
}
