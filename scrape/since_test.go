package scrape_test

import (
	"testing"
	"time"

	"waitscope/scrape"
)

func TestSince(t *testing.T) {
	first, second := time.Unix(100, 0), time.Unix(200, 0)
	for name, c := range map[string]struct {
		count, growth uint64
		start         time.Time
		reset         bool
	}{
		"grew":                 {14, 4, first, false},
		"stood still":          {10, 0, first, false},
		"fell":                 {3, 3, first, true},
		"reset and outgrew it": {14, 14, second, true},
	} {
		growth, reset := scrape.Total{Value: float64(c.count), Start: c.start}.Since(scrape.Total{Value: 10, Start: first})
		if growth != float64(c.growth) || reset != c.reset {
			t.Errorf("%s: a Total grew by %v, reset %v", name, growth, reset)
		}
		after := scrape.Timing{Seconds: 2 * float64(c.count), Count: c.count, Start: c.start}
		gained, reset := after.Since(scrape.Timing{Seconds: 20, Count: 10, Start: first})
		if gained.Count != c.growth || gained.Seconds != 2*float64(c.growth) || reset != c.reset {
			t.Errorf("%s: a Timing grew by %+v, reset %v", name, gained, reset)
		}
	}
}
