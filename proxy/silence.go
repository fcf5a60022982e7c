package proxy

import (
	"sync"
	"time"
)

// silenceTimer ends a request whose server says nothing. It stands still while we wait for the
// client, to send or to read, since the server may then be waiting too. A nil one does nothing.
type silenceTimer struct {
	timeout time.Duration

	mu     sync.Mutex
	timer  *time.Timer
	pauses int
}

func startSilenceTimer(timeout time.Duration, expired func()) *silenceTimer {
	if timeout <= 0 {
		return nil
	}
	return &silenceTimer{timeout: timeout, timer: time.AfterFunc(timeout, expired)}
}

// pause stops the timer until a resume, or for good.
func (t *silenceTimer) pause() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pauses++
	t.timer.Stop()
}

// resume starts the timeout afresh, unless another pause is under way.
func (t *silenceTimer) resume() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pauses--
	if t.pauses == 0 {
		t.timer.Reset(t.timeout)
	}
}
