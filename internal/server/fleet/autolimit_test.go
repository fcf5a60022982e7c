package fleet

import (
	"testing"
	"time"

	"waitscope/proxy"
	"waitscope/scrape"
)

func TestTheLimitComesFromFreshScrapesOfOneServerProcess(t *testing.T) {
	var finder limitFinder
	full := scrape.Figures{Running: new(16.0), Waiting: new(40.0)}
	load := proxy.Load{InFlight: proxy.Level{Now: 56}, Gate: &proxy.Level{}}
	for _, step := range []struct {
		what                           string
		now, scrapedAt, restarts, want int
		figures                        scrape.Figures
	}{
		{what: "one scrape", now: 1, scrapedAt: 1, figures: full},
		{what: "the same scrape again", now: 2, scrapedAt: 1, figures: full},
		{what: "a second scrape", now: 3, scrapedAt: 3, figures: full, want: 18},
		{what: "a failed scrape", now: 4, want: 18},
		{what: "failures that last", now: 8},
		{what: "a scrape that works", now: 9, scrapedAt: 9, figures: full, want: 18},
		{what: "a restart", now: 10, scrapedAt: 10, restarts: 1, figures: full},
	} {
		snapshot := scrape.Snapshot{
			Time: time.Unix(int64(step.now), 0), ScrapedAt: time.Unix(int64(step.scrapedAt), 0),
			Restarts: step.restarts, Figures: step.figures,
		}
		if got := finder.next(&snapshot, load); got != step.want {
			t.Errorf("after %s the limit is %d, want %d", step.what, got, step.want)
		}
	}
}

func TestDJLsLimitComesFromStreamsAndItsQueueTimes(t *testing.T) {
	for what, c := range map[string]struct {
		awaiting, want int
		meanWait       float64
	}{
		"a standing queue":           {awaiting: 40, meanWait: 3, want: 18},
		"streams in prefill":         {awaiting: 3, meanWait: 0.01},
		"new requests pass old ones": {awaiting: 40, meanWait: 0.2, want: 18},
		"no request is a stream":     {meanWait: 3},
	} {
		var finder limitFinder
		load := proxy.Load{InFlight: proxy.Level{Now: 56}, AwaitingToken: c.awaiting, Gate: &proxy.Level{}}
		for second := range uint64(6) {
			at, started := time.Unix(int64(second), 0), 12*(second+1)
			finder.next(&scrape.Snapshot{Kind: scrape.KindDJL, Time: at, ScrapedAt: at, Figures: scrape.Figures{
				QueueTime: &scrape.Timing{Count: started, Seconds: c.meanWait * float64(started)},
			}}, load)
		}
		if finder.limit != c.want {
			t.Errorf("%s: the limit is %d, want %d", what, finder.limit, c.want)
		}
	}
}
