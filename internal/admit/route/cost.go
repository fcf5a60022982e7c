package route

import (
	"cmp"
	"time"
)

// Going by its own wait alone, each request takes the fast servers, until their caches overflow and
// their queues are long. So a choice is also charged for what it costs others. The weights come from
// `e2e/cmd/routing -simulate`.
const (
	// A stored token evicts another, and more dearly the more that text is reused from the cache's bottom.
	evictionWeight, pressureWeight = 0.5, 0.3
	slowHomeWeight                 = 0.25
	fastSlotWeight                 = 0.35
	crowdWeight                    = 0.1

	maxReuse = 4 // later turns are counted this far ahead
	// stillThere is the chance that text is cached although it seems to have been evicted. Without it,
	// a capacity that was learned too low would never be put right.
	stillThere = 0.1
	// usualBatch stands for the slots of a server that has no known limit.
	usualBatch = 32
)

func (o *option) setCost(all *fleet, now time.Time) {
	tokens := o.ownTokens(all)
	slots := float64(cmp.Or(o.slots(), usualBatch))
	full := min(1, float64(o.Used+o.Outside+1)/slots)
	busy := o.server.occupancy.at(now) / slots
	// Charges are priced at the best speed, or they would all be lowest on the fastest server.
	prefill := tokens * all.best.perToken

	wait := o.queue + o.load + o.prefill - (o.uncached-tokens)*o.pace.perToken
	evictions := (evictionWeight + pressureWeight*o.server.cache.capacity.pressure) * prefill
	// A conversation's later turns follow its text, and will meet this server's usual queue and its speed.
	reuse := min(maxReuse, all.reuse)
	laterTurns := busy*busy*(1+reuse)*prefill + slowHomeWeight*reuse*(tokens*o.pace.perToken-prefill)
	// A slot on a fast server is worth what it would save the usual request.
	saves := (all.slowest/o.pace.perToken - 1) * o.pace.prefill / o.pace.stay()
	fastSlot := fastSlotWeight * full * saves * (tokens*o.pace.perToken + o.pace.decode)
	crowding := crowdWeight * full * full * (prefill + all.best.decode)

	charges := evictions + laterTurns + fastSlot + crowding
	if o.cached > 0 && o.cached == all.longest.cached {
		charges *= all.longest.sharedPart() // a conversation leaves its home only for a shorter wait
	}
	o.cost = wait + charges
}

// ownTokens is how much of the prefill counts against the request. Text that many prompts share,
// such as a system prompt, is read once for all of them, so they share its cost and can spread.
func (o *option) ownTokens(all *fleet) float64 {
	shared := (all.longest.cached - o.cached) * all.longest.sharedPart()
	return max(0, o.uncached-shared-stillThere*(o.seen-o.cached))
}

// sharedPart is 0 for a conversation's own text, and nears 1 as more prompts branch from it.
func (m match) sharedPart() float64 { return float64(m.forks) / float64(m.forks+1) }
