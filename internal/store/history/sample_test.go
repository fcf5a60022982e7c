package history

import (
	"testing"
	"time"

	"waitscope/scrape"
)

func TestACounterThatAppearsCountsFromZero(t *testing.T) {
	var s sampler
	start := time.Unix(1e9, 0)
	for i, test := range []struct {
		counter *scrape.Total
		want    float64
	}{{nil, Unknown}, {&scrape.Total{Value: 3, Start: start}, 3}, {&scrape.Total{Value: 4, Start: start}, 1}} {
		sample, _ := s.take("a", "", &scrape.Snapshot{
			ScrapedAt: start.Add(time.Duration(i) * time.Second),
			Figures:   scrape.Figures{Requests: &scrape.Total{}, Retractions: test.counter},
		})
		if sample.Retractions != test.want {
			t.Errorf("scrape %d: %v retractions, want %v", i, sample.Retractions, test.want)
		}
	}
}
