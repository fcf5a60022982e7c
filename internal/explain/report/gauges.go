package report

import (
	"cmp"
	"slices"
	"time"

	"waitscope/internal/store/history"
)

const (
	// maxScrapeGap is the longest that one scrape is taken to stand for.
	maxScrapeGap = int64(time.Minute)
	// A queue in the server's gauge counts once it has stood this long. A healthy batching server
	// often has a request waiting for the step under way.
	minQueuedScrapes = 3
	minQueuedTime    = 1500 * time.Millisecond
)

// intervals are in order and do not overlap.
type intervals []history.Interval

// extend adds an interval that starts no earlier than the others.
func (in *intervals) extend(next history.Interval) {
	if last := len(*in) - 1; last >= 0 && next.Start <= (*in)[last].End {
		(*in)[last].End = max((*in)[last].End, next.End)
		return
	}
	*in = append(*in, next)
}

// overlap returns how much of the other interval they cover.
func (in intervals) overlap(other history.Interval) (sum time.Duration) {
	if len(in) == 0 {
		return 0
	}
	i, _ := slices.BinarySearchFunc(in, other.Start, func(one history.Interval, at int64) int { return cmp.Compare(one.End, at) })
	for ; i < len(in) && in[i].Start < other.End; i++ {
		sum += in[i].Within(other).Length()
	}
	return sum
}

// queueCause is why requests waited in a server, as far as its gauges tell.
type queueCause int

const (
	causeUntold queueCause = iota
	causeBatch
	causeKVCache
	queueCauses
)

// gaugeQueue is a run of scrapes that showed a queue, or several runs together.
type gaugeQueue struct {
	longest     history.Interval
	length      time.Duration
	scrapes     int
	peakWaiting float64
	peakRunning float64
	atPeak      int // scrapes that showed peakRunning
	peakCache   float64
	retracted   bool
}

func (g *gaugeQueue) add(s *history.Sample) {
	if g.scrapes == 0 {
		*g = gaugeQueue{longest: history.Interval{Start: s.Time}, peakRunning: history.Unknown, peakCache: history.Unknown}
	}
	g.scrapes++
	g.longest.End = s.Time + 1
	g.peakWaiting, g.peakCache = max(g.peakWaiting, s.Waiting), max(g.peakCache, s.KVCacheUsage)
	g.retracted = g.retracted || s.Retractions > 0
	if s.Running > g.peakRunning {
		g.peakRunning, g.atPeak = s.Running, 0
	}
	if s.Running == g.peakRunning {
		g.atPeak++
	}
}

func (g *gaugeQueue) merge(run *gaugeQueue) {
	if g.scrapes == 0 {
		g.peakRunning, g.peakCache = history.Unknown, history.Unknown
	}
	if run.longest.Length() > g.longest.Length() {
		g.longest = run.longest
	}
	g.length += run.longest.Length()
	g.scrapes += run.scrapes
	g.peakWaiting, g.peakRunning = max(g.peakWaiting, run.peakWaiting), max(g.peakRunning, run.peakRunning)
	g.peakCache = max(g.peakCache, run.peakCache)
}

// cause tells a full batch from a full KV cache. A full batch holds the count of running requests at
// one number. A cache stops admissions before it reads full, since the next prompt must fit whole and
// SGLang also keeps room for the replies.
func (g *gaugeQueue) cause() queueCause {
	steady := share(g.atPeak, g.scrapes)
	switch {
	case g.peakCache < 0 || g.peakRunning <= 0:
		return causeUntold
	case g.retracted, g.peakCache >= 0.85, g.peakCache >= 0.6 && steady < 0.8:
		return causeKVCache
	case steady >= 0.5:
		return causeBatch
	}
	return causeUntold
}

// conditions are the times at which one instance's scrapes showed its server in some state.
type conditions struct {
	down, retracting intervals
	queued           [queueCauses]intervals

	previous history.Sample
	run      gaugeQueue
}

// gauges is what the scrapes in a range showed. It is read before the requests, so that each of
// those can be held against it.
type gauges struct {
	instances map[string]*conditions

	scrapes, scrapesQueued int // that had the gauge of waiting requests, and that showed a queue
	peakWaiting, peakCache float64
	queued                 [queueCauses]gaugeQueue

	retractions     float64
	retractionTimes history.Interval
	restarts        int
	outageTimes     history.Interval
	downTime        time.Duration
}

func newGauges() *gauges {
	return &gauges{instances: map[string]*conditions{}, peakCache: history.Unknown}
}

// spanning returns the least interval that holds both. The first may be the zero value.
func spanning(a, b history.Interval) history.Interval {
	return history.Interval{Start: min(b.Start, cmp.Or(a.Start, b.Start)), End: max(a.End, b.End)}
}

func (g *gauges) add(s *history.Sample) {
	c := entry(g.instances, s.Instance)
	sincePrevious := history.Interval{Start: max(c.previous.Time, s.Time-maxScrapeGap), End: s.Time + 1}
	if c.previous.Down {
		c.down.extend(sincePrevious)
		g.downTime += sincePrevious.Length()
	}
	if s.Restarted {
		g.restarts++
	}
	if s.Restarted || s.Down {
		g.outageTimes = spanning(g.outageTimes, history.Interval{Start: s.Time, End: s.Time + 1})
	}
	if s.Retractions > 0 {
		c.retracting.extend(sincePrevious)
		g.retractions += s.Retractions
		g.retractionTimes = spanning(g.retractionTimes, sincePrevious)
	}
	g.peakCache, g.peakWaiting = max(g.peakCache, s.KVCacheUsage), max(g.peakWaiting, s.Waiting)
	if s.Waiting != history.Unknown {
		g.scrapes++
	}
	if s.Waiting <= 0 || s.Time-c.previous.Time > maxScrapeGap {
		g.endRun(c)
	}
	if s.Waiting > 0 {
		g.scrapesQueued++
		c.run.add(s)
	}
	c.previous = *s
}

func (g *gauges) endRun(c *conditions) {
	if c.run.scrapes >= minQueuedScrapes && c.run.longest.Length() >= minQueuedTime {
		cause := c.run.cause()
		c.queued[cause].extend(c.run.longest)
		g.queued[cause].merge(&c.run)
	}
	c.run.scrapes = 0
}

func (g *gauges) finish() {
	for _, c := range g.instances {
		g.endRun(c)
	}
}
