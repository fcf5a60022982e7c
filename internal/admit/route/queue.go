package route

import (
	"slices"
	"time"
)

// work is what a server has in hand, as a new request would meet it.
type work struct {
	unread   float64 // tokens of prompts that are still to be read
	loadLeft float64 // of a load of the model that is under way; 0 if none is
}

func (s *server) work(model string, now time.Time) (w work) {
	for _, r := range s.running {
		if !r.firstOutput.IsZero() {
			continue
		}
		if r.prefillEnds.After(now) {
			w.unread += r.uncached * float64(r.prefillEnds.Sub(now)) / float64(r.prefillEnds.Sub(r.began))
		}
		if r.model == model {
			w.loadLeft = max(w.loadLeft, r.loadEnds.Sub(now).Seconds())
		}
	}
	return w
}

// timeLeft is how much longer a request is expected to hold its slot.
func (r *run) timeLeft(p pace, now time.Time) (prefill, decode float64) {
	from := r.firstOutput
	if from.IsZero() {
		from = r.prefillEnds
	}
	spent := now.Sub(from).Seconds()
	if spent < 0 {
		return -spent, p.decode
	}
	// One that has outlasted the usual is more likely a long reply than about to end.
	return 0, max(p.decode-spent, min(p.decodeSpread, p.decode), (spent-p.decode)/2)
}

// queueTime is how long the request is expected to wait for a slot, at the gate or in the server.
func (o *option) queueTime(request *Request, now time.Time) float64 {
	ends := o.endsNeeded(request)
	if ends <= 0 {
		return 0
	}
	// Each slot frees at a rate: that of our request in it, or else the usual one.
	var rate float64
	slots, counted, soonest := o.slots(), 0, float64(unlimited)
	sharesSlots := len(o.server.running) <= o.Used // otherwise each model has its own
	for _, r := range o.server.running {
		if counted < slots && (sharesSlots || r.model == request.Model) {
			prefill, decode := r.timeLeft(o.pace, now)
			rate += 1 / max(shortest, prefill+decode)
			soonest = min(soonest, prefill)
			counted++
		}
	}
	if counted < slots {
		rate, soonest = rate+float64(slots-counted)/o.pace.stay(), 0
	}
	return max(soonest, 1/rate) + float64(ends-1)*o.pace.stay()/float64(slots)
}

// endsNeeded returns how many requests must end before this one can start.
func (o *option) endsNeeded(request *Request) int {
	if o.slots() == 0 {
		return 0
	}
	ends := o.Used - o.slots() + 1
	if o.Slots > 0 {
		ends = max(ends, o.Used+o.Outside-o.Slots+1)
	}
	if o.isFree() {
		return ends
	}
	if request.awaited == o.server {
		return ends + slices.Index(o.server.awaiting, request)
	}
	return ends + len(o.server.awaiting)
}

// slots returns how many requests the server works on at once, or 0 if there is no known limit.
func (c *Candidate) slots() int {
	if c.Slots > 0 && c.Limit > 0 {
		return min(c.Slots, c.Limit)
	}
	return max(c.Slots, c.Limit)
}
