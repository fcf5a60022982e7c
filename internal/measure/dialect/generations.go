package dialect

// maxGenerations bounds what is counted of one reply. Any further ones are taken for no longer.
const maxGenerations = 128

// generations counts the token events of a stream that holds several, as n=2 asks for.
type generations struct {
	events         map[int64]int64 // by index, but for the first, which has all the other events
	later, longest int64

	firstStated int64           // the running count of the first, where events state one
	stated      map[int64]int64 // those of the others
}

// maxGain is more than one event adds, and keeps the sums from overflowing.
const maxGain = 1 << 20

// advance takes a generation's running count, and returns how many tokens are new.
func (g *generations) advance(index, running int64) int64 {
	before := g.firstStated
	switch {
	case index == 0:
		g.firstStated = running
	case index < maxGenerations:
		if g.stated == nil {
			g.stated = map[int64]int64{}
		}
		before, g.stated[index] = g.stated[index], running
	default:
		return 1
	}
	return min(max(0, running-before), maxGain)
}

func (g *generations) count(index int64) {
	if index == 0 {
		return
	}
	g.later++
	if index < maxGenerations {
		if g.events == nil {
			g.events = map[int64]int64{}
		}
		g.events[index]++
		g.longest = max(g.longest, g.events[index])
	}
}

func (g *generations) longestShare(events int64) float64 {
	return float64(max(g.longest, events-g.later)) / float64(max(events, 1))
}
