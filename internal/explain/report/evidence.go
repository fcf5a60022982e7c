package report

import (
	"cmp"
	"time"

	"waitscope/internal/store/history"
)

const (
	longPrompt = 1024 // tokens
	// minLoad tells a load from the bookkeeping that Ollama reports as one on every request.
	minLoad  = time.Second
	minStall = time.Second
	minStuck = 10 * time.Second
	// maxCauses bounds a count by error type or by model. Real ones are a handful.
	maxCauses = 1000
)

// evidence is what the findings need, beyond what the Report shows.
type evidence struct {
	longPrompts      int       // whose cached tokens are known
	misses, uncached incidents // long prompts: that missed the cache, and where that is not known
	missTokens       int64
	missesUpperBound bool // their time includes queueing

	loads       incidents
	loadsOver   map[[2]string]int64 // by instance and model: when its last load ended
	coldStarts  int
	slowReaders incidents
	abandoned   incidents
	stuck       incidents
	errors      incidents
	refusals    incidents // of requests with a valid key

	retracted          incidents
	retractions        int64   // by the replies
	scrapedRetractions float64 // by the server's counter
	retractionTimes    history.Interval
	peakCacheUsage     float64
}

// incidents counts requests of one kind, with a time for each.
type incidents struct {
	total
	worst  example
	causes map[string]*int
}

func (n *incidents) add(d *history.Digest, amount time.Duration, cause string) {
	n.total.add(amount)
	n.worst.offer(d, max(1, amount))
	if n.causes == nil {
		n.causes = map[string]*int{}
	}
	if len(n.causes) < maxCauses || n.causes[cause] != nil {
		*entry(n.causes, cause)++
	}
}

func (n *incidents) commonest() (string, int) {
	cause, count := largest(n.causes, func(count *int) float64 { return float64(*count) })
	return cause, *count
}

func newEvidence() evidence {
	return evidence{loadsOver: map[[2]string]int64{}, peakCacheUsage: history.Unknown}
}

func (e *evidence) add(d *history.Digest) {
	if d.InputTokens >= longPrompt {
		e.addLongPrompt(d)
	}
	if d.Is(history.ColdStart) || d.Load >= minLoad {
		e.addColdStart(d)
	}
	if d.Stall >= minStall && d.Stall >= d.E2E/4 {
		e.slowReaders.add(d, d.Stall, d.Key)
	}
	if d.Retractions > 0 {
		e.retractions += d.Retractions
		e.retracted.add(d, d.E2E, "")
	}
	switch {
	case d.Is(history.Abandoned):
		e.abandoned.add(d, d.E2E, d.Key)
	case failed(d):
		e.errors.add(d, d.E2E, cmp.Or(d.ErrorType, string(d.Outcome)))
	case d.Outcome == "" && d.TTFT < 0 && d.E2E >= minStuck && (d.Is(history.NotServed) || max(d.Prefill, d.QueueAndPrefill) >= 0):
		// An unstreamed reply that is being generated has neither figure, and is not waiting.
		e.stuck.add(d, d.E2E, d.Key)
	}
}

func (e *evidence) addLongPrompt(d *history.Digest) {
	if d.CachedTokens == history.Unknown {
		if d.Prefill >= 0 {
			e.uncached.add(d, d.Prefill, d.Key)
		}
		return
	}
	e.longPrompts++
	if spent := max(d.Prefill, d.QueueAndPrefill); d.CachedTokens < d.InputTokens/5 && spent >= 0 {
		e.misses.add(d, spent, d.Key)
		e.missTokens += d.InputTokens - d.CachedTokens
		e.missesUpperBound = e.missesUpperBound || d.Prefill < 0
	}
}

// addColdStart counts a load once, however many requests waited for it.
func (e *evidence) addColdStart(d *history.Digest) {
	if failed(d) {
		return // such as for a model that does not exist
	}
	e.coldStarts++
	start, lasted := d.Forwarded(), d.Load
	if lasted < 0 {
		lasted = max(0, d.Queue, d.QueueAndPrefill) // the load is somewhere in these
	}
	model := [2]string{d.Instance, d.Model}
	if len(e.loadsOver) >= maxCauses {
		clear(e.loadsOver)
	}
	if start > e.loadsOver[model] {
		e.loads.add(d, lasted, d.Model)
	}
	e.loadsOver[model] = max(e.loadsOver[model], start+int64(lasted))
}

func (e *evidence) addRefusal(d *history.Digest) {
	if d.Key != "" && d.Is(history.Inference) {
		e.refusals.add(d, d.E2E, d.ErrorType)
	}
}

func (e *evidence) addSample(s *history.Sample) {
	e.peakCacheUsage = max(e.peakCacheUsage, s.KVCacheUsage)
	if s.Retractions > 0 {
		e.scrapedRetractions += s.Retractions
		e.retractionTimes = history.Interval{
			Start: min(s.Time, cmp.Or(e.retractionTimes.Start, s.Time)), End: max(s.Time+1, e.retractionTimes.End),
		}
	}
}
