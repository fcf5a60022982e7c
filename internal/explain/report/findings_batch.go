package report

import (
	"cmp"
	"fmt"

	"waitscope/internal/human"
	"waitscope/scrape"
)

// gaugeFinding returns the start of a finding about the queues of one cause, or nil if there were none.
func (b *builder) gaugeFinding(kind string, cause queueCause, text func(*gaugeQueue) string) *Finding {
	gauge, queued := &b.gauges.queued[cause], &b.evidence.pressure.queued[cause]
	if gauge.scrapes == 0 {
		return nil
	}
	f := &Finding{
		Kind: kind, Range: gauge.longest.Range(), RequestID: queued.longest.id, Text: text(gauge),
		Figures: figures{"queued_ms": ms(gauge.length), "peak_waiting": gauge.peakWaiting},
	}
	if gauge.peakRunning >= 0 {
		f.Figures["peak_running"] = gauge.peakRunning
	}
	if gauge.peakCache >= 0 {
		f.Figures["peak_cache_usage"] = gauge.peakCache
	}
	if queued.waits.count > 0 {
		f.Figures["requests_waited"], f.Figures["mean_wait_ms"] = float64(queued.waits.count), queued.waits.mean()
		f.Text += fmt.Sprintf(" Meanwhile %s queued for %s.%s",
			human.Count(queued.waits.count, "request"), queued.waits.length(), b.leftOut())
	}
	what := "the time being served then"
	if cause == causeKVCache {
		what = "the cache"
	}
	queued.blame(f, what)
	return f
}

// batches reports whether the server may be one without fixed slots.
func (b *builder) batches() bool {
	return b.evidence.remedies().batches || b.evidence.serverKind == "" && !b.evidence.slotsKnown
}

func (b *builder) batchFull() *Finding {
	if !b.batches() {
		return nil
	}
	f := b.gaugeFinding(KindBatchFull, causeBatch, func(g *gaugeQueue) string {
		return fmt.Sprintf("The server's batch was full for %s: it ran %g requests at once while up to %g waited, "+
			"although its KV cache was at most %s full.",
			human.Duration(ms(g.length)), g.peakRunning, g.peakWaiting, human.Percent(g.peakCache))
	})
	if scrape.Kind(b.evidence.serverKind) == scrape.KindDJL && b.evidence.gated == 0 {
		f = b.workersBusy()
	}
	if f != nil {
		f.Advice = sentence(b.evidence.remedies().moreSlots) + " Each reply then gets a little slower."
	}
	return f
}

// workersBusy is for DJL Serving, which has no gauges: its queue holds only what its workers' batches have no room for.
func (b *builder) workersBusy() *Finding {
	if b.queuedShare() <= 0.5 || b.unexplainedShare() > 0.5 {
		return nil
	}
	f, sums := b.queueFinding(KindBatchFull, "")
	f.Text = fmt.Sprintf("The server's batch was full: %s.%s", sums, b.leftOut())
	var held holdings
	for key, queueing := range b.queues.keys {
		held.add(key, queueing.caused)
	}
	held.blame(f, "the time being served then")
	return f
}

func (b *builder) kvCacheFull() *Finding {
	if !b.batches() {
		return nil
	}
	f := b.gaugeFinding(KindKVCacheFull, causeKVCache, func(g *gaugeQueue) string {
		return fmt.Sprintf("The server's KV cache had no room for more requests for %s: it was up to %s full "+
			"with at most %g running, while up to %g waited.",
			human.Duration(ms(g.length)), human.Percent(g.peakCache), g.peakRunning, g.peakWaiting)
	})
	if f != nil {
		f.Advice = sentence(b.evidence.remedies().moreKVCache) + " Shorter prompts help too; a larger batch does not."
	}
	return f
}

// serverQueue is a queue that only the server's gauge shows.
func (b *builder) serverQueue() *Finding {
	if b.queues.scrapesExplained > b.gauges.scrapesQueued/2 {
		return nil
	}
	for cause := range queueCauses {
		if cause != causeUntold && b.batches() {
			continue // it has a finding of its own
		}
		f := b.gaugeFinding(KindServerQueue, cause, func(g *gaugeQueue) string {
			return fmt.Sprintf("The server's own gauge showed a queue for %s, of up to %g requests, "+
				"which the requests' own times do not account for.", human.Duration(ms(g.length)), g.peakWaiting)
		})
		if f == nil {
			continue
		}
		server := b.evidence.remedies()
		f.Advice = "Look for clients that reach the server directly. If there are none, " + server.moreSlots + "."
		if b.untimed() > 0 {
			f.Advice = fmt.Sprintf("To see who waited, %s. To shorten the queue, %s.", server.queueTime, server.moreSlots)
		}
		return f
	}
	return nil
}

func (b *builder) retractions() *Finding {
	p, g := &b.evidence.pressure, b.gauges
	// The replies and the counter tell of the same events.
	count := max(p.retractions, int64(g.retractions))
	if count == 0 {
		return nil
	}
	worst := cmp.Or(p.paused.worst, p.retracted.worst)
	f := &Finding{
		Kind: KindRetractions, RequestID: worst.id, Range: cmp.Or(g.retractionTimes, worst.interval).Range(),
		Text: fmt.Sprintf("Replies were preempted: the server's cache was full, and %s it put a running request back in its queue.",
			human.Count(count, "time")),
		Advice:  sentence(b.evidence.remedies().moreKVCache) + " Or let fewer requests run at once, with `--max-concurrent N`.",
		Figures: figures{"count": float64(count)},
	}
	if g.peakCache >= 0 {
		f.Figures["peak_cache_usage"] = g.peakCache
		f.Text += fmt.Sprintf(" Scrapes saw the cache up to %s full.", human.Percent(g.peakCache))
	}
	if p.paused.count > 0 {
		_, whose := p.paused.mostlyFrom()
		f.Figures["paused_streams"], f.Figures["longest_pause_ms"] = float64(p.paused.count), ms(p.paused.worst.amount)
		f.Text += fmt.Sprintf(" Meanwhile %s (%s) stood still in mid-reply, for up to %s.",
			human.Count(p.paused.count, "stream"), whose, human.Duration(ms(p.paused.worst.amount)))
	}
	p.retracting.blame(f, "the cache")
	if scrape.Kind(b.evidence.serverKind) == scrape.KindSGLang {
		f.Advice += " A higher `--schedule-conservativeness` has SGLang keep more room for replies."
	}
	return f
}
