package whatif

import (
	"cmp"
	"math"
	"slices"
)

// slack is how long before a reply's recorded end its client may have had all of it.
const slack = 0.005

// findLoops chains the requests of each client that sends only after a reply.
func (t *Trace) findLoops(clients int) {
	byClient := make([][]int32, clients)
	for i := range t.requests {
		byClient[t.requests[i].client] = append(byClient[t.requests[i].client], int32(i))
	}
	for _, byArrival := range byClient {
		if len(byArrival) < 4 {
			continue
		}
		byEnd := slices.Clone(byArrival)
		slices.SortStableFunc(byEnd, func(a, b int32) int { return cmp.Compare(t.requests[a].end, t.requests[b].end) })
		c := client{byArrival: byArrival, byEnd: byEnd}
		for i := range byArrival {
			c.arrivals = append(c.arrivals, t.requests[byArrival[i]].arrival)
			c.ends = append(c.ends, t.requests[byEnd[i]].end-slack)
		}
		links := c.fixedWorkers()
		if links == nil {
			links = c.quickFollowers()
		}
		for _, l := range links {
			t.chain(byEnd[l.ended], byArrival[l.arrived])
		}
	}
}

func (t *Trace) chain(before, after int32) {
	if before >= after { // a reply shorter than the slack
		return
	}
	first, second := &t.requests[before], &t.requests[after]
	first.next, second.follows, second.pause = after, true, max(0, second.arrival-first.end)
	t.keys[first.key].looped = true
}

type client struct {
	byArrival, byEnd []int32
	arrivals, ends   []float64
}

// link is an end and the arrival that it set off, by their ranks.
type link struct{ ended, arrived int }

// fixedWorkers recognises a fixed number of workers: each arrival comes at once after an end, or
// keeps a steadier distance from an end than from the worker's last arrival.
func (c *client) fixedWorkers() (links []link) {
	workers := max(1, mostAtOnce(c.arrivals, c.ends))
	var pauses, cycles []float64
	for i := workers; i < len(c.arrivals); i++ {
		links = append(links, link{i - workers, i})
		pauses = append(pauses, c.arrivals[i]-c.ends[i-workers]-slack)
		cycles = append(cycles, c.arrivals[i]-c.arrivals[i-workers])
	}
	slices.Sort(pauses)
	slices.Sort(cycles)
	atOnce := len(links) >= 3 && quantile(pauses, 0.75) < 0.1*quantile(cycles, 0.5)/float64(workers)
	// Over a few turns, random arrivals at a full server can look steady too.
	steady := len(links) >= max(8, 3*workers) && spread(pauses)+slack/2 < 0.25*spread(cycles)
	if atOnce || steady {
		return links
	}
	return nil
}

// quickFollowers recognises workers whose number varies: far more arrivals come just after an end
// than chance would have it.
func (c *client) quickFollowers() []link {
	const longestWindow, beyondChance = 0.1, 0.55
	var gaps []float64
	for i := 1; i < len(c.ends); i++ {
		gaps = append(gaps, min(4*longestWindow, c.ends[i]-c.ends[i-1]))
	}
	window := slack + mean(gaps)/4
	links, byChance := c.within(window, 0), c.within(window, 2*window)
	if float64(len(links)-len(byChance)) < beyondChance*float64(len(c.arrivals)) {
		return nil
	}
	return links
}

// within pairs each arrival, moved earlier by shift, with an end in the window before it.
func (c *client) within(window, shift float64) (links []link) {
	ended := 0
	for i, arrival := range c.arrivals {
		for ended < len(c.ends) && c.ends[ended] < arrival-shift-window {
			ended++
		}
		if ended < len(c.ends) && c.ends[ended] <= arrival-shift {
			links = append(links, link{ended, i})
			ended++
		}
	}
	return links
}

// findPatience gives a request that gave up the patience that it showed. If most of a key's
// requests that waited that long gave up, its others are taken to have the same timeout.
func (t *Trace) findPatience() {
	shown := make([][]float64, len(t.keys))
	for i := range t.requests {
		if q := &t.requests[i]; q.ending == gaveUp {
			q.patience = max(slack, q.end-q.arrival)
			shown[q.key] = append(shown[q.key], q.patience)
		}
	}
	usual, outlasted := make([]float64, len(t.keys)), make([]int, len(t.keys))
	for k := range shown {
		usual[k] = quantile(sorted(shown[k]), 0.5)
	}
	for i := range t.requests {
		q := &t.requests[i]
		outlasted[q.key] += count(q.ending == served && q.first-q.arrival > usual[q.key])
	}
	for i := range t.requests {
		q := &t.requests[i]
		timeout := usual[q.key]
		hasTimeout := len(shown[q.key]) >= 3 && len(shown[q.key]) > outlasted[q.key]
		q.cutShort = q.cutShort && hasTimeout && math.Abs(q.end-q.arrival-timeout) < 0.05*timeout
		switch {
		case q.cutShort: // by the same timeout, so with less waiting it would have run on
			q.patience = q.end - q.arrival
		case hasTimeout && q.ending != gaveUp && (q.ending != served || q.first-q.arrival < timeout):
			q.patience = timeout
		}
	}
}

// borrowWork gives each request that was not served whole the work of one of its key that was.
func (t *Trace) borrowWork() {
	var all []*request
	byKey := map[[2]int32][]*request{}
	for i := range t.requests {
		if q := &t.requests[i]; q.ending == served && !q.cutShort {
			all = append(all, q)
			byKey[[2]int32{q.key, q.model}] = append(byKey[[2]int32{q.key, q.model}], q)
		}
	}
	t.countUnknownWork()
	turn := 0
	for i := range t.requests {
		q := &t.requests[i]
		if q.ending == served && !q.cutShort || len(all) == 0 {
			continue
		}
		lenders := byKey[[2]int32{q.key, q.model}]
		if len(lenders) == 0 {
			lenders = all
		}
		turn++
		lender := lenders[int(evenly(turn)*float64(len(lenders)))]
		q.steps = max(q.steps, lender.steps)
		if !q.cutShort {
			q.server, q.model, q.hidden = lender.server, lender.model, lender.hidden
			q.prefill, q.prompt, q.output, q.start = lender.prefill, lender.prompt, lender.output, q.end
		}
	}
}

// countUnknownWork finds the keys whose whole replies are too few to stand for the others, or far shorter than one that was cut off.
func (t *Trace) countUnknownWork() {
	keys := make([]struct {
		whole, others       int
		longest, longestCut float64
	}, len(t.keys))
	for i := range t.requests {
		q := &t.requests[i]
		if k := &keys[q.key]; q.ending == served && !q.cutShort {
			k.whole, k.longest = k.whole+1, max(k.longest, q.steps)
		} else {
			k.others, k.longestCut = k.others+1, max(k.longestCut, q.steps)
		}
	}
	for _, k := range keys {
		if k.whole < minRequests || k.longestCut > 2*k.longest {
			t.seen.unknownWork += k.others
		}
	}
}

// evenly returns the nth of a sequence that covers 0 to 1 evenly, however short it is.
func evenly(n int) float64 {
	_, fraction := math.Modf(float64(n) * math.Phi)
	return fraction
}
