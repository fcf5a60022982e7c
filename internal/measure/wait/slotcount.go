package wait

import "time"

const (
	recentRuns = 64
	// minBlocked is how long a request must have waited for another's end to have been blocked by it.
	minBlocked = 200 * time.Millisecond
	// overlapSlack covers the error in two runs' times.
	overlapSlack = 30 * time.Millisecond
	// blockedToKnow is how many blocked requests show that the slots were all in use.
	blockedToKnow = 3
)

// SlotCount learns how many slots a model has, on a server that does not say: the most requests seen
// running at once, when others have been seen waiting for one of them to end.
type SlotCount struct {
	runs    []run // the latest
	most    int
	blocked int
}

type run struct{ start, end time.Time }

// Ran takes a request that was sent, was first seen at work, and ended at these times.
func (c *SlotCount) Ran(sent, start, end time.Time) {
	own := run{start.Add(overlapSlack), end.Add(-overlapSlack)}
	if len(c.runs) == recentRuns {
		c.runs = append(c.runs[:0], c.runs[1:]...)
	}
	c.runs = append(c.runs, own)
	blocked := false
	for _, other := range c.runs {
		blocked = blocked || other.end.Sub(sent) >= minBlocked && other.end.Before(own.start)
		if !other.start.Before(own.start) { // the most at once is reached where some run starts
			c.most = max(c.most, 1, c.runningAt(other.start))
		}
	}
	if blocked {
		c.blocked++
	}
}

// RanUnseen takes a request whose work cannot be placed in time. It may have held a slot beside
// the others, so the evidence starts afresh.
func (c *SlotCount) RanUnseen() {
	if c.blocked < blockedToKnow {
		c.blocked = 0
	}
}

func (c *SlotCount) runningAt(at time.Time) (count int) {
	for _, r := range c.runs {
		if !at.Before(r.start) && at.Before(r.end) {
			count++
		}
	}
	return count
}

// Slots returns the number, or 0 while it is not known.
func (c *SlotCount) Slots() int {
	if c.blocked < blockedToKnow {
		return 0
	}
	return c.most
}
