package route

import (
	"cmp"
	"time"
)

// option is a candidate with what the request would meet there.
type option struct {
	*Candidate
	server *server
	pace   pace
	match
	failing bool

	uncached, ahead      float64 // tokens: its own, and those of other prompts
	queue, load, prefill float64 // its own wait
	cost                 float64 // that wait, and what it is expected to make others wait
}

// fleet sums up a request's candidates.
type fleet struct {
	best    pace
	slowest float64 // the most time a token
	longest match   // with the most that is cached
	reuse   float64 // how often a new token has been found in a cache later
}

// weigh returns an option for each candidate.
func (r *Router) weigh(request *Request, candidates []Candidate, now time.Time) []option {
	options := r.options[:0]
	for i := range candidates {
		s := r.server(candidates[i].Name)
		options = append(options, option{
			Candidate: &candidates[i], server: s, pace: s.speeds[request.Model].pace(), match: s.cache.match(request),
			failing: s.isFailing(request.Model, now),
		})
	}
	all := sumUp(options)
	for i := range options {
		o := &options[i]
		// A server of which little is known is taken to be as good as the best, so that it gets tried.
		o.pace = o.pace.or(all.best)
		if speed := o.server.speeds[request.Model]; speed != nil {
			o.pace = o.pace.fadeTo(all.best, speed.freshness(now))
		}
		all.slowest = max(all.slowest, o.pace.perToken)
		o.expectWait(request, now)
	}
	for i := range options {
		options[i].setCost(&all, now)
	}
	r.options = options
	return options
}

func sumUp(options []option) fleet {
	all := fleet{best: options[0].pace}
	var found, stored float64
	for i := range options {
		o := &options[i]
		all.best = all.best.best(o.pace)
		if cmp.Or(cmp.Compare(o.cached, all.longest.cached), cmp.Compare(o.forks, all.longest.forks)) > 0 {
			all.longest = o.match
		}
		found, stored = found+o.server.cache.capacity.found, stored+o.server.cache.capacity.stored
	}
	all.best, all.reuse = all.best.or(firstGuess), found/max(1, stored)
	return all
}

func (o *option) expectWait(request *Request, now time.Time) {
	work := o.server.work(request.Model, now)
	o.uncached, o.ahead = float64(request.Tokens)-o.cached, work.unread
	o.queue = o.queueTime(request, now)
	o.prefill = o.pace.perToken * (o.uncached + o.pace.sharing*o.ahead)
	switch {
	case o.Loaded:
	case work.loadLeft > 0:
		o.load = work.loadLeft
	default:
		o.load = o.pace.load
	}
}

// cheapest returns the best of the free options or of the busy ones, or nil if there is none.
// Of those that cost about the same, it is the one that was picked longest ago.
func cheapest(options []option, free bool) (best *option) {
	const tie = 0.03 // learned speeds are no surer than this
	for i := range options {
		if o := &options[i]; o.isFree() == free && (best == nil || o.cost < best.cost) {
			best = o
		}
	}
	if best == nil {
		return nil
	}
	most := best.cost * (1 + tie)
	for i := range options {
		if o := &options[i]; o.isFree() == free && o.cost <= most && o.server.lastPick < best.server.lastPick {
			best = o
		}
	}
	return best
}

// holdOutUntil returns until when to pass over a free server for a busy one. A queue can take far
// longer than expected, so a request gives up once it has waited twice what it stood to gain.
func holdOutUntil(request *Request, free, busy *option, now time.Time) time.Time {
	if busy == nil || busy.cost >= free.cost {
		return now
	}
	from := request.heldOutFrom
	if from.IsZero() {
		from = now
	}
	gain := free.cost - (busy.cost - busy.queue)
	until := from.Add(duration(2 * gain))
	if latest := request.Arrived.Add(request.MaxHoldOut); request.MaxHoldOut > 0 && latest.Before(until) {
		return latest
	}
	return until
}

func reasonFor(chosen *option, options []option) string {
	if len(options) == 1 {
		return OnlyOne
	}
	reason := LeastWait
	for i := range options {
		switch other := &options[i]; {
		case chosen.Loaded && !other.Loaded:
			reason = Loaded
		case chosen.cached > other.cached:
			return Cache
		}
	}
	return reason
}
