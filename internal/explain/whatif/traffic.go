package whatif

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// maxReplayed bounds the requests of one replay, with their copies.
const maxReplayed = 2_000_000

// arrival is a request that waits for no other. Those that follow it come with it.
type arrival struct {
	at    float64
	index int32
}

// setTraffic thins the requests out or adds copies, so that a burst keeps its time and length. A
// request and those that follow it stay together: more traffic is more such clients.
func (r *replay) setTraffic(factor float64) error {
	if factor*float64(len(r.requests)) > maxReplayed {
		return inputError("that much traffic is over %d requests; choose a shorter range", maxReplayed)
	}
	byKey := make([][]arrival, len(r.keys))
	for i := range r.requests {
		if q := &r.requests[i]; !q.follows && !r.accounts[q.key].absent {
			byKey[q.key] = append(byKey[q.key], arrival{q.arrival, int32(i)})
		}
	}
	for _, arrivals := range byKey {
		r.scale(arrivals, factor)
	}
	slices.SortFunc(r.arrivals, func(a, b arrival) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.index, b.index))
	})
	return nil
}

// scale draws the same numbers for a request whatever the factor, so that more traffic includes less.
func (r *replay) scale(arrivals []arrival, factor float64) {
	const neighbours, farthest = 8, 60.0
	source := rand.NewPCG(0, 0)
	random := rand.New(source)
	for i, a := range arrivals {
		source.Seed(uint64(a.index), 1)
		draw := random.Float64()
		if r.requests[a.index].next > 0 { // a few workers are too few for chance
			draw = evenly(i + 1)
		}
		from := max(a.at-farthest, arrivals[max(0, i-neighbours)].at)
		to := min(a.at+farthest, arrivals[min(len(arrivals)-1, i+neighbours)].at)
		for copies := 0.0; copies+draw < factor; copies++ {
			r.arrivals = append(r.arrivals, a)
			a.at = from + random.Float64()*(to-from)
		}
	}
}
