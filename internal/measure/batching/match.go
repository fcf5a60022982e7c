package batching

import (
	"cmp"
	"slices"
)

const (
	// secondsPerCost weighs a sum's misfit against the candidates' costs.
	secondsPerCost = 0.01
	// certain is the cost of a request that this growth must have counted, unless an earlier one was misread.
	certain = -30.0
	// unlikely is the cost of one that is picked only when no other will do.
	unlikely = 50.0
	// The search looks at this many candidates beyond the count, and makes this many exchanges.
	maxSpare, maxExchanges = 64, 16
)

// candidate is a request that a histogram's growth may stand for.
type candidate struct {
	*request
	value     bounds  // what it would normally have added to the sum
	shortfall float64 // how much less it can have added, on a busy server
	excess    float64 // how much more, if it was mistaken for one that came at about the same time
	cost      float64 // the higher, the less likely it was counted
}

// match picks the candidates that explain a growth best, and reports whether they explain it at all.
func match(candidates []candidate, growth Total) ([]candidate, bool) {
	count := int(growth.Count)
	if count < 0 || count > len(candidates) {
		return nil, false
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.cost, b.cost) })
	picked, spare := candidates[:count], candidates[count:min(len(candidates), count+maxSpare)]
	for range maxExchanges {
		if !exchangeBest(picked, spare, growth.Seconds) {
			break
		}
	}
	sum := sumOf(picked)
	for _, c := range picked {
		sum.low, sum.high = sum.low-c.shortfall, sum.high+c.excess
	}
	return picked, misfit(sum, growth.Seconds) <= leastError*growth.Count+1e-6
}

// exchangeBest makes the one exchange that helps most, if any does.
func exchangeBest(picked, spare []candidate, seconds float64) bool {
	sum := sumOf(picked)
	before := misfit(sum, seconds)
	bestGain, bestOut, bestIn := 1e-9, -1, -1
	for i, out := range picked {
		for j, in := range spare {
			after := bounds{low: sum.low - out.value.low + in.value.low, high: sum.high - out.value.high + in.value.high}
			gain := (before-misfit(after, seconds))/secondsPerCost + out.cost - in.cost
			if gain > bestGain {
				bestGain, bestOut, bestIn = gain, i, j
			}
		}
	}
	if bestOut < 0 {
		return false
	}
	picked[bestOut], spare[bestIn] = spare[bestIn], picked[bestOut]
	return true
}

func sumOf(candidates []candidate) (sum bounds) {
	for _, c := range candidates {
		sum = sum.plus(c.value)
	}
	return sum
}

func misfit(sum bounds, seconds float64) float64 { return max(0, sum.low-seconds, seconds-sum.high) }
