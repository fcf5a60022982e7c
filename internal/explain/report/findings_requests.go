package report

import (
	"cmp"
	"fmt"
	"time"

	"waitscope/internal/human"
)

// finding points at the worst of the incidents, and adds their figures to the given ones.
func (n *incidents) finding(kind string, own figures, text, advice string) *Finding {
	own["count"], own["total_ms"], own["longest_ms"] = float64(n.count), n.ms, ms(n.worst.amount)
	return &Finding{Kind: kind, Text: text, Advice: advice, Figures: own, RequestID: n.worst.id, Range: n.worst.interval.Range()}
}

func (n *incidents) mean() float64 { return n.ms / float64(n.count) }

// mostlyFrom says whose the incidents were, for those counted by key.
func (n *incidents) mostlyFrom() (key, words string) {
	key, count := n.commonest()
	if count == n.count {
		return key, "from " + keyName(key)
	}
	return key, fmt.Sprintf("%d of them from %s", count, keyName(key))
}

func (b *builder) gaveUp() *Finding {
	left := &b.evidence.abandoned
	long := left.worst.amount >= time.Second // anything shorter may be a change of mind
	part := share(left.count, b.Requests)
	if !(long && (part >= 0.01 || left.count >= 10) || left.count >= 3 && part >= 0.05) {
		return nil
	}
	key, whose := left.mostlyFrom()
	f := left.finding(KindAbandoned, figures{"share": part, "median_ms": b.Abandoned.P50},
		fmt.Sprintf("Clients gave up before their first token on %d of %s (%s), after a median of %s and at most %s.",
			left.count, human.Count(b.Requests, "request"), whose, human.Duration(b.Abandoned.P50), human.Duration(b.Abandoned.Max)),
		"These have no TTFT, so its percentiles look better than the service was.")
	f.Key = key
	return f
}

func (b *builder) failures() *Finding {
	errors := &b.evidence.errors
	part := share(errors.count, b.Requests)
	if errors.count < 3 || part < 0.02 {
		return nil
	}
	cause, count := errors.commonest()
	return errors.finding(KindErrors, figures{"share": part},
		fmt.Sprintf("%d of %s failed or timed out (%s), %d of them with %s.",
			errors.count, human.Count(b.Requests, "request"), human.Percent(part), count, quoted(cause)),
		"`waitscope history --outcome error` lists the failures.")
}

func (b *builder) refusals() *Finding {
	refused := &b.evidence.refusals
	part := share(refused.count, refused.count+b.Requests)
	if refused.count < 3 || part < 0.02 {
		return nil
	}
	cause, count := refused.commonest()
	return refused.finding(KindRefusals, figures{"share": part},
		fmt.Sprintf("The proxy refused %s that had a valid key, %d of them with %s.",
			human.Count(refused.count, "request"), count, quoted(cmp.Or(cause, "rejected"))),
		"`waitscope history --outcome rejected` lists them, and `waitscope keys list` shows each key's limits.")
}

func (b *builder) retractions() *Finding {
	e := &b.evidence
	// The replies and the counter tell of the same events.
	count := max(e.retractions, int64(e.scrapedRetractions))
	if count == 0 {
		return nil
	}
	f := &Finding{
		Kind: KindRetractions, RequestID: e.retracted.worst.id, Range: e.retracted.worst.interval.Range(),
		Text:    fmt.Sprintf("The server's cache was full, and %s it put a running request back in its queue.", human.Count(count, "time")),
		Advice:  "Give the server more cache memory, or let fewer requests run at once with `--max-concurrent N`.",
		Figures: figures{"count": float64(count)},
	}
	if e.retracted.count == 0 {
		f.Range = e.retractionTimes.Range()
	}
	if e.peakCacheUsage >= 0 {
		f.Figures["peak_cache_usage"] = e.peakCacheUsage
		f.Text += fmt.Sprintf(" Scrapes saw the cache up to %s full.", human.Percent(e.peakCacheUsage))
	}
	return f
}

// reloads goes by one model's count, since nothing can avoid each model's first load.
func (b *builder) reloads() *Finding {
	loads := &b.evidence.loads
	model, count := loads.commonest()
	if count < 3 {
		return nil
	}
	text := fmt.Sprintf("Model %s was loaded %d times", quoted(model), count)
	if count < loads.count {
		text += fmt.Sprintf(", and other models %s", human.Count(loads.count-count, "time"))
	}
	f := loads.finding(KindReloads, figures{"model_loads": float64(count), "cold_starts": float64(b.evidence.coldStarts)},
		fmt.Sprintf("%s. That held up %s, for about %s a load.", text, human.Count(b.evidence.coldStarts, "request"), human.Duration(loads.mean())),
		"Keep models loaded for longer (Ollama's OLLAMA_KEEP_ALIVE, llama.cpp's --sleep-idle-seconds), or use fewer than memory holds.")
	f.Model = model
	return f
}

func (b *builder) cacheMisses() *Finding {
	e := &b.evidence
	misses := &e.misses
	part := share(misses.ms, b.waitingMs())
	if misses.count < 3 || misses.mean() < 100 || share(misses.count, e.longPrompts) < 0.5 && part < 0.25 {
		return nil
	}
	took := "Reading one took " + human.Duration(misses.mean()) + " on average"
	if e.missesUpperBound {
		took += ", queueing included"
	}
	key, whose := misses.mostlyFrom()
	f := misses.finding(KindCacheMisses, figures{"long_prompts": float64(e.longPrompts), "share": part, "uncached_tokens": float64(e.missTokens)},
		fmt.Sprintf("Long prompts missed the cache: %d of the %d with %d tokens or more found under a fifth of it cached (%s). %s, which was %s of all waiting.",
			misses.count, e.longPrompts, longPrompt, whose, took, human.Percent(part)),
		"Keep the start of a prompt the same from one request to the next, with what changes, such as the date, at its end.")
	f.Key = key
	return f
}

func (b *builder) longPrompts() *Finding {
	long := &b.evidence.uncached
	part := share(long.ms, b.waitingMs())
	if b.TooLittleData || long.count < 3 || long.mean() < 100 || part <= 0.5 {
		return nil
	}
	key, whose := long.mostlyFrom()
	f := long.finding(KindLongPrompts, figures{"share": part},
		fmt.Sprintf("Most waiting (%s) was the server reading %d prompts of %d tokens or more (%s), for %s each on average. It does not say how much of them was cached.",
			human.Percent(part), long.count, longPrompt, whose, human.Duration(long.mean())), "")
	f.Key = key
	return f
}

func (b *builder) slowReaders() *Finding {
	slow := &b.evidence.slowReaders
	if slow.count == 0 {
		return nil
	}
	key, whose := slow.mostlyFrom()
	f := slow.finding(KindSlowReader, figures{},
		fmt.Sprintf("A slow reader held a slot: on %s (%s) the reply stood waiting for the client to read it, for %s in all and %s at most.",
			human.Count(slow.count, "request"), whose, human.Duration(slow.ms), human.Duration(ms(slow.worst.amount))),
		"Have that client read its stream as it comes. `--client-timeout` ends one that stops reading.")
	f.Key = key
	return f
}
