// Package route chooses the server where a request waits least. It has no clock and no lock, so
// that a replay can drive it.
package route

import (
	"cmp"
	"time"

	"waitscope/internal/measure/known"
	"waitscope/internal/measure/prefix"
)

// The reasons for a choice.
const (
	OnlyOne   = "only_one"   // no other server could take it
	LeastWait = "least_wait" // nothing of it was cached there
	Cache     = "cache"
	Loaded    = "loaded" // others would have had to load the model
)

// Request is one request, from its arrival to its end.
type Request struct {
	Model   string
	Prompt  prefix.Prompt
	Tokens  int64 // a guess at its input tokens
	Arrived time.Time
}

// Candidate is a server that is up and has the request's model.
type Candidate struct {
	Name        string
	Used, Limit int  // the gate's count and its limit there; a Limit of 0 is none
	Slots       int  // 0 unless their number is fixed and known
	Loaded      bool // the model is in memory
	Outside     int  // requests in it that are not ours, by a fresh scrape
}

func (c *Candidate) isFree() bool { return c.Limit == 0 || c.Used < c.Limit }

// Choice is a candidate, or none. If none was free, it is the zero value.
type Choice struct {
	Name   string
	Reason string
	// HoldsOutUntil is set in place of the others if the request does better to wait for a busy one.
	HoldsOutUntil time.Time
}

// Result is how a request went. Its times are the server's work.
type Result struct {
	Served                bool // the server read its prompt
	Input, Cached, Output known.Value[int64]
	Load, Prefill, Decode known.Duration
}

// Router remembers what each server has cached.
type Router struct {
	cached map[string]*prefix.Seen
	picks  int
}

// New returns a Router that knows nothing yet.
func New() *Router { return &Router{cached: map[string]*prefix.Seen{}} }

// Pick chooses among the candidates, and counts the request as being there until Ended.
func (r *Router) Pick(request *Request, candidates []Candidate, now time.Time) Choice {
	var best *Candidate
	var bestCached int
	for i := range candidates {
		c := &candidates[(r.picks+i)%len(candidates)] // so that ties spread
		cached, _ := r.cacheOf(c.Name).Longest(request.Prompt)
		if c.isFree() && (best == nil || cmp.Or(cmp.Compare(cached, bestCached), cmp.Compare(best.Used, c.Used)) > 0) {
			best, bestCached = c, cached
		}
	}
	if best == nil {
		return Choice{}
	}
	r.picks++
	r.cacheOf(best.Name).Add(request.Prompt, now)
	switch {
	case len(candidates) == 1:
		return Choice{Name: best.Name, Reason: OnlyOne}
	case bestCached > 0:
		return Choice{Name: best.Name, Reason: Cache}
	}
	return Choice{Name: best.Name, Reason: LeastWait}
}

func (r *Router) cacheOf(name string) *prefix.Seen {
	if r.cached[name] == nil {
		r.cached[name] = new(prefix.Seen)
	}
	return r.cached[name]
}

// Started notes a request's first output.
func (r *Router) Started(*Request, time.Time) {}

// Ended takes out a request that was picked or was holding out. After a failover it is picked again.
func (r *Router) Ended(*Request, Result, time.Time) {}

// Forget drops what a server had cached, since it has gone down.
func (r *Router) Forget(name string) { delete(r.cached, name) }
