package proxy

import (
	"net/http"
	"time"
)

// limitedKey is a Key that can say more about its limits.
type limitedKey interface {
	CheckBudget() error
	LimitsWork() bool
	StateLimits(http.Header)
}

// admit counts an inference request or a WebSocket against its key's limits.
func (x *exchange) admit() *failure {
	if x.key == nil {
		return nil
	}
	charge, err := x.key.Admit()
	if key, ok := x.key.(limitedKey); ok {
		key.StateLimits(x.client.w.Header())
	}
	if err != nil {
		return x.overLimit(err)
	}
	x.charge = charge
	return nil
}

// checkBudget is for a request that leaves the gate: those before it may have spent what was left.
func (x *exchange) checkBudget() *failure {
	key, ok := x.key.(limitedKey)
	if !ok || !key.LimitsWork() {
		return nil
	}
	key.StateLimits(x.client.w.Header())
	if err := key.CheckBudget(); err != nil {
		return x.overLimit(err)
	}
	return nil
}

func (x *exchange) overLimit(err error) *failure {
	refusal := refusedBy(err, http.StatusTooManyRequests, "rate_limit_exceeded")
	// The official clients ignore a longer Retry-After, and would try again at once.
	if refusal.reply.RetryAfter > time.Minute {
		x.client.w.Header().Set("X-Should-Retry", "false")
	}
	return refusal
}

func (x *exchange) limitsWork() bool {
	key, ok := x.key.(limitedKey)
	return ok && key.LimitsWork()
}
