// Package autolimit finds the gate's limit for a batching server, which has no fixed number of slots.
//
// The limit is what the server lately ran on average while it was full, plus a few requests. Those
// wait in the server and refill its batch at once; all the rest wait at the gate.
package autolimit

import (
	"time"
)

const (
	// window is how many readings under load are averaged. What fits in a KV cache varies from moment
	// to moment, and a limit at its peak would leave a long queue in the server most of the time.
	window = 5
	// leastReadings keeps one passing queue from setting the first limit.
	leastReadings = 2
	// The spare requests are an eighth of the batch, and at least leastSpare.
	spareShare = 8
	leastSpare = 2
	// From this KV cache use on one spare request is enough: few run, and each holds up the next for long.
	tightCache = 0.7
	// fullCache is the KV cache use above which more requests would only wait.
	fullCache = 0.95
	// blindFor is how long the limit outlasts the server's gauges.
	blindFor = 3 * time.Second
)

// Reading is one scrape, and the proxy's own counts at that time.
type Reading struct {
	Running, Waiting int
	KVCacheUsage     float64 // 0 to 1; 0 if unknown
	Preemptions      float64 // since the server started; 0 if unknown

	Forwarded int  // requests that have passed the gate and not ended
	Held      bool // some request has waited at the gate since the last Reading
}

// Controller follows one server. The zero value is ready, and has no limit. It reads no clock.
type Controller struct {
	limit, spare int
	served       []int // what the server ran in the latest readings, in a row, that found requests waiting
	preemptions  float64
	wasEmpty     bool // the server had no queue at the last Reading
	blindSince   time.Time
}

// From returns a Controller that goes on from a limit found earlier.
func From(limit int) Controller { return Controller{limit: limit, spare: leastSpare} }

// Observe takes a new Reading and returns the limit, which is 0 until the server has been seen full.
func (c *Controller) Observe(r Reading) int {
	preempted := c.limit > 0 && r.Preemptions > c.preemptions
	c.preemptions, c.blindSince = r.Preemptions, time.Time{}
	if r.Waiting == 0 && !r.Held { // light traffic says nothing of what the server can hold
		c.served = nil
		return c.limit
	}
	served := r.Running
	if r.Held { // a request also holds its place while it is tokenized, or read by a slow client
		served = max(served, r.Forwarded-r.Waiting)
	}
	if preempted { // what it ran before was too much
		c.served = nil
	}
	c.served = append(c.served[max(0, len(c.served)-window+1):], served)
	usual := mean(c.served)
	usualSpare := max(leastSpare, usual/spareShare)
	if r.KVCacheUsage >= tightCache {
		usualSpare = max(1, usual/spareShare)
	}
	// A short queue is often empty for a moment.
	starved := r.Waiting == 0 && c.wasEmpty
	c.wasEmpty = r.Waiting == 0

	switch {
	case c.limit == 0 && (len(c.served) < leastReadings || usual == 0):
	case starved && r.KVCacheUsage < fullCache: // the server has room while the gate holds requests back
		c.spare = min(2*c.spare, max(c.limit, leastSpare))
		c.limit = max(c.limit, served+c.spare)
		c.served = []int{served}
	case served == 0: // it runs nothing, so it is stuck or starting, and not full
		c.served = nil
	case preempted || len(c.served) == window:
		c.spare = max(usualSpare, c.spare/2)
		c.limit = usual + c.spare
	default:
		c.spare = usualSpare
		c.limit = max(c.limit, usual+c.spare)
	}
	return c.limit
}

// Blind notes that the server's gauges are unknown, and returns the limit. If that lasts there is no
// limit until the next Reading, since a wrong one could not be corrected.
func (c *Controller) Blind(now time.Time) int {
	if c.blindSince.IsZero() {
		c.blindSince = now
	}
	if now.Sub(c.blindSince) < blindFor {
		return c.limit
	}
	c.served = nil
	return 0
}

// mean rounds up.
func mean(counts []int) int {
	sum := 0
	for _, count := range counts {
		sum += count
	}
	return (sum + len(counts) - 1) / len(counts)
}
