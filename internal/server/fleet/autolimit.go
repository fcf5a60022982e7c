package fleet

import (
	"math"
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
	gateTime   float64 // in seconds
	restarts   int
	queueTime  scrape.Timing // at scrapedAt
}

func (f *limitFinder) begin(limit int) { f.limit, f.controller = limit, autolimit.From(limit) }

// next returns the gate's limit, or 0 for none.
func (f *limitFinder) next(snapshot *scrape.Snapshot, load proxy.Load) int {
	if snapshot.Restarts != f.restarts { // it may have other settings now
		*f = limitFinder{restarts: snapshot.Restarts, gateTime: f.gateTime}
	}
	figures := snapshot.Figures
	if snapshot.Kind == scrape.KindDJL && figures.QueueTime != nil && load.Gate != nil {
		figures.Running, figures.Waiting = f.fromStreams(snapshot, load)
	}
	switch {
	case load.Gate == nil:
		f.limit = 0
	case figures.Running == nil || figures.Waiting == nil:
		f.limit = f.controller.Blind(snapshot.Time)
	case snapshot.ScrapedAt.After(f.scrapedAt):
		reading := autolimit.Reading{
			Running: gaugeCount(*figures.Running), Waiting: gaugeCount(*figures.Waiting),
			Forwarded: load.InFlight.Now - load.Gate.Now, Held: load.Gate.Now > 0 || load.Gate.IntegralSeconds > f.gateTime,
		}
		if figures.KVCacheUsage != nil {
			reading.KVCacheUsage = *figures.KVCacheUsage
		}
		if figures.Retractions != nil {
			reading.Preemptions = figures.Retractions.Value
		}
		f.limit, f.scrapedAt, f.gateTime = f.controller.Observe(reading), snapshot.ScrapedAt, load.Gate.IntegralSeconds
	}
	return f.limit
}

// standingWait is a mean wait for the first token, in seconds, that a step or two do not account for.
const standingWait = 0.5

// fromStreams stands in for the gauges that DJL Serving lacks: a stream without a token is waiting. It may
// also be in prefill, so while waits are short no more count than the server's own queue times allow.
// Unstreamed requests count as running, which can only make the limit too high.
func (f *limitFinder) fromStreams(snapshot *scrape.Snapshot, load proxy.Load) (running, waiting *float64) {
	now, before := *snapshot.Figures.QueueTime, f.queueTime
	f.queueTime = now
	seconds, started := now.Seconds-before.Seconds, float64(now.Count)-float64(before.Count)
	count := float64(load.AwaitingToken)
	// Both by Little's law. The server's own mean cannot tell a standing queue, since it lets new requests
	// pass old ones, and counts none until it starts.
	elapsed := snapshot.ScrapedAt.Sub(f.scrapedAt).Seconds()
	if elapsed > 0 && count < standingWait*started/elapsed {
		count = max(0, min(count, math.Round(seconds/elapsed)))
	}
	return new(max(0, float64(load.InFlight.Now-load.Gate.Now)-count)), &count
}

// gaugeCount keeps a wild reading from overflowing.
func gaugeCount(value float64) int { return int(min(value, 1e6)) }
