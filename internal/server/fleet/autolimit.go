package fleet

import (
	"time"

	"waitscope/internal/admit/autolimit"
	"waitscope/proxy"
	"waitscope/scrape"
)

// limitFinder feeds Snapshots to the controller behind `--max-concurrent auto` on a batching server.
type limitFinder struct {
	controller autolimit.Controller
	limit      int
	scrapedAt  time.Time
	gateTime   time.Duration
	restarts   int
}

// next returns the gate's limit, or 0 for none.
func (f *limitFinder) next(snapshot *scrape.Snapshot, load proxy.Load) int {
	if snapshot.Restarts != f.restarts { // it may have other settings now
		*f = limitFinder{restarts: snapshot.Restarts, gateTime: f.gateTime}
	}
	figures := snapshot.Figures
	switch {
	case load.Gate == nil:
		f.limit = 0
	case figures.Running == nil || figures.Waiting == nil:
		f.limit = f.controller.Blind(snapshot.Time)
	case snapshot.ScrapedAt.After(f.scrapedAt):
		reading := autolimit.Reading{
			Running: gaugeCount(*figures.Running), Waiting: gaugeCount(*figures.Waiting),
			Forwarded: load.InFlight.Now - load.Gate.Now, Held: load.Gate.Now > 0 || load.Gate.Integral > f.gateTime,
		}
		if figures.KVCacheUsage != nil {
			reading.KVCacheUsage = *figures.KVCacheUsage
		}
		if figures.Retractions != nil {
			reading.Preemptions = figures.Retractions.Value
		}
		f.limit, f.scrapedAt, f.gateTime = f.controller.Observe(reading), snapshot.ScrapedAt, load.Gate.Integral
	}
	return f.limit
}

// gaugeCount keeps a wild reading from overflowing.
func gaugeCount(value float64) int { return int(min(value, 1e6)) }
