package batching

// bounds is a time that lies between low and high, most likely at best. The zero value is unknown.
type bounds struct{ low, best, high float64 }

func exactly(value float64) bounds { return bounds{value, value, value} }

func between(low, high float64) bounds {
	low = min(low, high)
	return bounds{low, (low + high) / 2, high}
}

func (b bounds) known() bool { return b != bounds{} }

func (b bounds) error() float64 { return max(b.high-b.best, b.best-b.low) }

func (b bounds) plus(other bounds) bounds {
	return bounds{b.low + other.low, b.best + other.best, b.high + other.high}
}

func (b bounds) minus(other bounds) bounds {
	return bounds{b.low - other.high, b.best - other.best, b.high - other.low}
}

func (b bounds) times(factor float64) bounds {
	return bounds{b.low * factor, b.best * factor, b.high * factor}
}

func sumOfBounds(parts []bounds) (sum bounds) {
	for _, part := range parts {
		sum = sum.plus(part)
	}
	return sum
}

// within moves whatever lies outside low and high to the nearer of them.
func (b bounds) within(low, high float64) bounds {
	clamp := func(value float64) float64 { return min(max(value, low), high) }
	return bounds{clamp(b.low), clamp(b.best), clamp(b.high)}
}

// near makes guess the likeliest value, as far as the bounds allow.
func (b bounds) near(guess float64) bounds {
	b.best = min(max(guess, b.low), b.high)
	return b
}

// share narrows parts that are known to add up to total. Each moves from its likeliest value by the
// same fraction of its room. A total beyond their bounds is spread evenly, and adds to their error.
func share(parts []bounds, total float64) {
	sum := sumOfBounds(parts)
	for i, part := range parts {
		switch {
		case total <= sum.low:
			value := part.low + (total-sum.low)/float64(len(parts))
			parts[i] = bounds{value, value, part.low}
			continue
		case total >= sum.high:
			value := part.high + (total-sum.high)/float64(len(parts))
			parts[i] = bounds{part.high, value, value}
			continue
		case total < sum.best:
			parts[i].best -= (part.best - part.low) * (sum.best - total) / (sum.best - sum.low)
		case total > sum.best:
			parts[i].best += (part.high - part.best) * (total - sum.best) / (sum.high - sum.best)
		}
		parts[i].low = max(part.low, total-(sum.high-part.high))
		parts[i].high = min(part.high, total-(sum.low-part.low))
	}
}
