package status

import (
	"math"
	"time"

	"waitscope/scrape"
)

const (
	windowStep  = 10 * time.Second
	windowSteps = 30
	meanWindow  = windowSteps * windowStep
)

// tally is a number of durations and their sum.
type tally struct {
	ms    float64
	count uint64
}

func (t tally) mean() *float64 {
	if t.count == 0 {
		return nil
	}
	return new(math.Round(t.ms/float64(t.count)*1000) / 1000)
}

// growth returns what a server's timing gained between two readings.
func growth(before, after *scrape.Timing) tally {
	if after == nil {
		return tally{}
	}
	gained := *after
	if before != nil {
		gained, _ = after.Since(*before)
	}
	return tally{ms: gained.Seconds * 1000, count: gained.Count}
}

// window tallies the last five minutes in constant space. Times are ages of the Live that owns it.
type window [windowSteps]struct {
	step time.Duration
	tally
}

func (w *window) add(now time.Duration, more tally) {
	step := now / windowStep
	slot := &w[step%windowSteps]
	if slot.step != step {
		slot.step, slot.tally = step, tally{}
	}
	slot.ms += more.ms
	slot.count += more.count
}

func (w *window) total(now time.Duration) tally {
	var total tally
	for _, slot := range w {
		if now/windowStep-slot.step < windowSteps {
			total.ms += slot.ms
			total.count += slot.count
		}
	}
	return total
}
