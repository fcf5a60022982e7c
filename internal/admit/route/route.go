// Package route chooses the server where a request waits least. It has no clock and no lock, so
// that a replay can drive it.
//
// Inside the package, times are seconds, and tokens are counted as Request.Tokens counts them: the
// guess is the only size known before a choice, and learned speeds absorb its error.
package route

import (
	"slices"
	"time"

	"waitscope/internal/measure/known"
	"waitscope/internal/measure/prefix"
)

// The reasons for a choice.
const (
	OnlyOne   = "only_one"   // no other server could take it
	LeastWait = "least_wait" // for the server's speed or load
	Cache     = "cache"      // more of its prompt was cached there than on another
	Loaded    = "loaded"     // others would have had to load the model
)

// Request is one request, from its arrival to its end.
type Request struct {
	Model   string
	Prompt  prefix.Prompt
	Tokens  int64 // a guess at its input tokens
	Arrived time.Time
	// MaxHoldOut is how long after its arrival it may still pass over a free server. 0 is no limit.
	MaxHoldOut time.Duration

	awaited     *server   // the busy server that it holds out for
	heldOutFrom time.Time // when it first passed over a free one
	run         *run      // set from a Pick that names a server until Ended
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
	Failed                bool // it answered with a 5xx instead
	Input, Cached, Output known.Value[int64]
	Load, Prefill, Decode known.Duration
}

// Router remembers what each server has cached, how fast it is and what it is working on.
type Router struct {
	servers map[string]*server
	picks   int
	options []option // reused by each Pick
}

// New returns a Router that knows nothing yet.
func New() *Router { return &Router{servers: map[string]*server{}} }

// Pick chooses among the candidates, and counts the request as being there until Ended.
func (r *Router) Pick(request *Request, candidates []Candidate, now time.Time) Choice {
	if !slices.ContainsFunc(candidates, func(c Candidate) bool { return c.isFree() }) {
		return Choice{}
	}
	options := withoutFailing(r.weigh(request, candidates, now))
	free, busy := cheapest(options, true), cheapest(options, false)
	if until := holdOutUntil(request, free, busy, now); until.After(now) {
		request.await(busy.server, now)
		return Choice{HoldsOutUntil: until}
	}
	request.await(nil, now)
	r.picks++
	free.server.begin(request, free, now)
	free.server.lastPick = r.picks
	return Choice{Name: free.Name, Reason: reasonFor(free, options)}
}

// Started notes a request's first output.
func (r *Router) Started(request *Request, now time.Time) {
	if request.run != nil {
		request.run.firstOutput = now
	}
}

// Ended takes out a request that was picked or was holding out. After a failover it is picked again.
func (r *Router) Ended(request *Request, result Result, now time.Time) {
	request.await(nil, now)
	if request.run != nil {
		request.run.server.end(request, result, now)
	}
}

// Forget drops what is known of a server, since it has gone down and may come back as another.
func (r *Router) Forget(name string) { delete(r.servers, name) }

func (r *Router) server(name string) *server {
	if r.servers[name] == nil {
		r.servers[name] = newServer()
	}
	return r.servers[name]
}
