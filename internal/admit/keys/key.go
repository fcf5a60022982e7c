package keys

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"waitscope/internal/forward/apierror"
	"waitscope/internal/human"
)

// A client can have the end of one reply, and ask again, a moment before that request is counted
// as over. So a request over the concurrency limit waits this long before it is refused.
const handoverGrace = 50 * time.Millisecond

// Key is a valid key in a running proxy, with the state of its limits.
type Key struct {
	entry    atomic.Pointer[Entry]
	usage    *usageBook
	owners   *ownerBook
	lifetime context.Context
	revoke   context.CancelFunc

	mu      sync.Mutex
	open    int
	ended   chan struct{} // closed when a request ends; nil while nobody waits for that
	limiter *rate.Limiter // nil without a limit
}

func newKey(usage *usageBook, owners *ownerBook) *Key {
	key := &Key{usage: usage, owners: owners}
	key.lifetime, key.revoke = context.WithCancel(context.Background())
	return key
}

func (k *Key) configure(entry Entry) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.entry.Store(&entry)
	if perMinute := entry.RequestsPerMinute; perMinute == 0 {
		k.limiter = nil
	} else if k.limiter == nil || k.limiter.Burst() != perMinute {
		k.limiter = rate.NewLimiter(rate.Limit(float64(perMinute)/time.Minute.Seconds()), perMinute)
	}
}

// Name returns the key's name.
func (k *Key) Name() string { return k.entry.Load().Name }

// Role returns client, monitor or admin.
func (k *Key) Role() string { return k.entry.Load().Role }

// Priority returns the key's priority at the gate.
func (k *Key) Priority() int { return k.entry.Load().Priority }

// Lifetime is cancelled when the key is revoked.
func (k *Key) Lifetime() context.Context { return k.lifetime }

// Admit counts an inference request against the limits, or refuses it. A refusal uses up nothing.
func (k *Key) Admit() (done func(tokens int64, estimated bool), err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	entry := k.entry.Load()
	if !k.awaitRoom(entry.MaxConcurrent) {
		return nil, overLimit("concurrency_limit_exceeded", time.Second, "This key may have %s open at once.", human.Count(entry.MaxConcurrent, "request"))
	}
	if err := k.CheckBudget(); err != nil {
		return nil, err
	}
	if k.limiter != nil {
		now := time.Now()
		if turn := k.limiter.ReserveN(now, 1); turn.DelayFrom(now) > 0 {
			turn.CancelAt(now)
			return nil, overLimit("rate_limit_exceeded", turn.DelayFrom(now), "This key may make %s a minute.", human.Count(entry.RequestsPerMinute, "request"))
		}
	}
	k.open++
	return k.done, nil
}

// awaitRoom lets go of the lock while it waits.
func (k *Key) awaitRoom(limit int) bool {
	if limit == 0 || k.open < limit {
		return true
	}
	grace := time.NewTimer(handoverGrace)
	defer grace.Stop()
	for waiting := true; waiting && k.open >= limit; {
		if k.ended == nil {
			k.ended = make(chan struct{})
		}
		ended := k.ended
		k.mu.Unlock()
		select {
		case <-ended:
		case <-grace.C:
			waiting = false
		}
		k.mu.Lock()
	}
	return k.open < limit
}

func (k *Key) done(tokens int64, estimated bool) {
	now := time.Now()
	used := Usage{Day: day(now), Requests: 1, Tokens: tokens, LastUsed: now}
	if estimated {
		used.EstimatedTokens = tokens
	}
	k.usage.add(k.Name(), used)
	k.Release()
}

// Release stands in for Admit's done where the proxy went on to refuse the request, which is no usage.
func (k *Key) Release() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.open--
	if k.ended != nil {
		close(k.ended)
		k.ended = nil
	}
}

func overLimit(code string, retryAfter time.Duration, format string, limit any) error {
	return &apierror.Error{Status: http.StatusTooManyRequests, Code: code, Message: fmt.Sprintf(format, limit), RetryAfter: retryAfter}
}
