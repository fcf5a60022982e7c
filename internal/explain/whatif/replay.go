package whatif

import (
	"context"
	"math"
	"time"

	"waitscope/internal/admit/gate"
	"waitscope/internal/admit/route"
	"waitscope/internal/measure/known"
	"waitscope/internal/measure/wait"
)

// replay plays the clients and the proxy.
type replay struct {
	*Trace
	clock
	arrivals []arrival
	accounts []account // by key
	fleet    []*server
	lanes    []lane // by model
	results  []result

	gated      bool
	scheduler  *gate.Scheduler
	router     *route.Router
	atGate     map[*gate.Ticket]*call
	candidates []route.Candidate
	grantDue   float64
	open       int
	scraping   bool
	scrapeAt   float64 // and each second before and after
	held       bool    // a request has waited at the gate since the last scrape
}

// account is one key in a replay.
type account struct {
	priority, limit int
	absent          bool
	open            int
	retrying        []*call
}

// result is what became of a request that counts.
type result struct {
	key           int32
	ending        ending
	arrival, wait float64
}

// call is a request on its way through a replay.
type call struct {
	*request
	arrived          float64
	admitted, closed bool
	ticket           *gate.Ticket
	routed           *route.Request

	at             *server
	place          *wait.Place
	holdsSlot      bool
	began, firstAt float64
	hasOutput      bool
	lastStep       float64 // on its server's count of steps
}

// epoch stands for the first arrival. It is far from the zero Time, which means "never" to the gate and the router.
var epoch = time.Unix(1e9, 0)

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func (r *replay) time() time.Time { return epoch.Add(duration(r.now)) }

func (r *replay) run(ctx context.Context) error {
	r.scheduler, r.router, r.atGate = gate.NewScheduler(duration(r.maxWait)), route.New(), map[*gate.Ticket]*call{}
	for turn := 0; len(r.arrivals)+len(r.events) > 0; turn++ {
		if turn%4096 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if len(r.arrivals) == 0 || len(r.events) > 0 && r.events[0].at <= r.arrivals[0].at {
			r.advance()
			continue
		}
		next := r.arrivals[0]
		r.now, r.arrivals = next.at, r.arrivals[1:]
		r.arrive(&r.requests[next.index])
	}
	return nil
}

func (r *replay) arrive(q *request) {
	c := &call{request: q, arrived: r.now}
	if q.patience > 0 {
		r.at(r.now+q.patience, func() {
			if !c.hasOutput || c.cutShort {
				r.close(c, gaveUp)
			}
		})
	}
	switch a := &r.accounts[q.key]; {
	case a.limit == 0 || a.open < a.limit:
		r.admit(c)
	case q.follows || q.next > 0: // a client that waits for each reply tries again
		a.retrying = append(a.retrying, c)
	default:
		r.close(c, refused)
	}
}

func (r *replay) admit(c *call) {
	c.admitted = true
	r.accounts[c.key].open++
	r.open++
	r.at(r.now+c.upload, func() {
		switch {
		case c.closed:
		case r.gated:
			r.enterGate(c)
		default:
			r.lanes[c.model].servers[0].receive(c)
		}
	})
}

func (r *replay) enterGate(c *call) {
	c.ticket = r.scheduler.Add(gate.Request{
		Key: r.keys[c.key].name, Priority: r.accounts[c.key].priority, Lane: r.lanes[c.model].id,
		Place: func(now time.Time) gate.Answer { return r.offer(c, now) },
	}, r.time())
	r.atGate[c.ticket] = c
	r.grant()
	r.keepScraping()
	if c.at != nil {
		return
	}
	r.held = true
	r.at(r.now+r.maxWait, func() {
		if c.at == nil {
			r.close(c, refused)
		}
	})
	if r.scheduler.Waiting() > r.maxWaiting {
		r.close(r.atGate[r.scheduler.Excess()], refused)
	}
}

func (r *replay) grant() {
	if r.scheduler.Waiting() == 0 {
		return
	}
	due := r.scheduler.Grant(r.time(), func(t *gate.Ticket) { delete(r.atGate, t) })
	if due.IsZero() {
		return
	}
	if at := max(r.now+0.001, due.Sub(epoch).Seconds()); r.grantDue <= r.now || at < r.grantDue {
		r.grantDue = at
		r.at(at, r.grant)
	}
}

func (r *replay) offer(c *call, now time.Time) gate.Answer {
	servers := r.lanes[c.model].servers
	if len(servers) == 1 {
		free := servers[0].limit == 0 || servers[0].used < servers[0].limit
		if free {
			servers[0].receive(c)
		}
		return gate.Answer{Placed: free}
	}
	r.candidates = r.candidates[:0]
	for _, s := range servers {
		r.candidates = append(r.candidates, route.Candidate{
			Name: s.id, Used: s.used, Limit: s.limit, Slots: s.size * count(s.fixedSlots), Loaded: true,
		})
	}
	if c.routed == nil {
		c.routed = &route.Request{
			Model: r.models[c.model], Tokens: int64(max(1, c.prompt)),
			Arrived: epoch.Add(duration(c.arrived)), MaxHoldOut: duration(r.maxWait / 2),
		}
	}
	choice := r.router.Pick(c.routed, r.candidates, now)
	for _, s := range servers {
		if s.id == choice.Name {
			s.receive(c)
		}
	}
	return gate.Answer{Placed: choice.Name != "", HoldsOutUntil: choice.HoldsOutUntil}
}

// keepScraping feeds `--max-concurrent auto` the gauges of batching servers, while there are requests.
func (r *replay) keepScraping() {
	if r.scraping || r.open == 0 {
		return
	}
	r.scraping = true
	r.at(math.Floor(r.now-r.scrapeAt+slack)+1+r.scrapeAt, func() {
		needed := false
		for _, s := range r.fleet {
			if s.findsLimit {
				s.scrape(r.held)
				needed = true
			}
		}
		r.held = r.scheduler.Waiting() > 0
		r.grant()
		if needed {
			r.scraping = false
			r.keepScraping()
		}
	})
}

func (r *replay) noteOutput(c *call) {
	c.hasOutput, c.firstAt = true, r.now
	r.record(c, served)
	if c.routed != nil && !c.hidden {
		r.router.Started(c.routed, r.time())
	}
}

func (r *replay) record(c *call, how ending) {
	if c.counted {
		r.results = append(r.results, result{c.key, how, c.arrived, r.now - c.arrived})
	}
}

// close ends a request wherever it is. It does nothing to one that has ended.
func (r *replay) close(c *call, how ending) {
	if c.closed {
		return
	}
	c.closed = true
	if !c.hasOutput {
		r.record(c, how)
	}
	if c.at != nil {
		c.at.release(c)
	}
	if c.routed != nil {
		r.router.Ended(c.routed, c.result(r.now), r.time())
	}
	if c.ticket != nil {
		delete(r.atGate, c.ticket)
		r.scheduler.Remove(c.ticket, r.time())
		r.grant()
	}
	if c.admitted {
		r.open--
		r.leaveAccount(&r.accounts[c.key])
	}
	if next := &r.requests[c.next]; c.next > 0 && next.follows {
		r.at(r.now+next.pause, func() { r.arrive(next) })
	}
}

func (r *replay) leaveAccount(a *account) {
	a.open--
	for len(a.retrying) > 0 && a.open < a.limit {
		if c := a.retrying[0]; !c.closed {
			r.admit(c)
		}
		a.retrying = a.retrying[1:]
	}
}

func (c *call) result(now float64) route.Result {
	if !c.hasOutput {
		return route.Result{}
	}
	result := route.Result{Served: true, Output: known.Of(int64(c.output))}
	if !c.hidden {
		result.Prefill, result.Decode = known.Of(duration(c.firstAt-c.began)), known.Of(duration(now-c.firstAt))
	}
	return result
}
