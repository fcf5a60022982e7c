package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"waitscope/internal/human"
)

const maxEvictionsNamed = 3

func (m *cacheMisses) took(waitingMs float64) string {
	return fmt.Sprintf("%s on average%s, which was %s of all waiting",
		human.Duration(m.mean()), only(m.upperBound, ", queueing included"), human.Percent(share(m.ms, waitingMs)))
}

func (e eviction) words(count int) string {
	if e.of == e.by {
		return fmt.Sprintf("other prompts from %s evicted its own %s", keyName(e.by), human.Count(count, "time"))
	}
	return fmt.Sprintf("%s evicted the cache of %s %s", keyName(e.by), keyName(e.of), human.Count(count, "time"))
}

func (b *builder) cacheEvictions() *Finding {
	p := &b.evidence.prompts
	evicted := &p.evicted
	part := share(evicted.ms, b.waitingMs())
	if evicted.count < 3 || evicted.mean() < 50 || part < 0.05 && share(evicted.count, b.Requests) < 0.1 {
		return nil
	}
	pairs := slices.SortedFunc(maps.Keys(p.evictions), func(x, y eviction) int {
		return cmp.Or(p.evictions[y]-p.evictions[x], cmp.Compare(x.by, y.by), cmp.Compare(x.of, y.of))
	})
	var who []string
	unnamed := evicted.count
	for _, pair := range pairs[:min(len(pairs), maxEvictionsNamed)] {
		who = append(who, pair.words(p.evictions[pair]))
		unnamed -= p.evictions[pair]
	}
	text := fmt.Sprintf("Prompts were evicted from the server's cache: %d requests repeated an earlier prompt, "+
		"yet it read about %d of their tokens again. That took %s.", evicted.count, evicted.tokens, evicted.took(b.waitingMs()))
	text += only(p.byTime, " The server does not say what it had cached, so that is estimated from the time that it took.")
	if len(who) > 0 {
		text += fmt.Sprintf(" Going by who was served in between, %s%s.", strings.Join(who, ", and "),
			only(unnamed > 0, fmt.Sprintf("; the other %d are not named here", unnamed)))
	}
	f := evicted.finding(KindCacheEvictions, figures{"share": part, "lost_tokens": float64(evicted.tokens)},
		text, sentence(b.evidence.remedies().keepPrompts))
	if len(pairs) > 0 {
		f.Key = pairs[0].by
	}
	return f
}

func (b *builder) cacheMisses() *Finding {
	p, server := &b.evidence.prompts, b.evidence.remedies()
	misses := &p.misses
	part := share(misses.ms, b.waitingMs())
	if misses.count < 3 || misses.mean() < 100 || share(misses.count, p.long) < 0.5 && part < 0.25 {
		return nil
	}
	const sameStart = "keep the start of a prompt the same from one request to the next, " +
		"with what changes, such as the date, at its end"
	why, advice := " Most began unlike any recent prompt.", sentence(sameStart)
	switch {
	case p.untold > misses.count/2:
		why = " Whether they repeated earlier prompts is not known."
		advice = fmt.Sprintf("If they did, %s. Otherwise %s.", server.keepPrompts, sameStart)
	case p.unkept > misses.count/2:
		why, advice = " Most repeated the prompt just before them, so the server keeps none.", sentence(server.cacheOn)
	}
	key, whose := misses.mostlyFrom()
	f := misses.finding(KindCacheMisses,
		figures{"long_prompts": float64(p.long), "share": part, "uncached_tokens": float64(misses.tokens)},
		fmt.Sprintf("Long prompts missed the cache: %d of the %d with %d tokens or more found under a fifth of it cached (%s). "+
			"Reading one took %s.%s", misses.count, p.long, longPrompt, whose, misses.took(b.waitingMs()), why), advice)
	f.Key = key
	return f
}

func (b *builder) longPrompts() *Finding {
	long, server := &b.evidence.prompts.cacheUnknown, b.evidence.remedies()
	part := share(long.ms, b.waitingMs())
	if b.TooLittleData || long.count < 3 || long.mean() < minWaitMs || part <= 0.5 {
		return nil
	}
	key, whose := long.mostlyFrom()
	f := long.finding(KindLongPrompts, figures{"share": part},
		fmt.Sprintf("Most waiting (%s) was the server reading %d prompts of %d tokens or more (%s), for %s each on average. "+
			"It does not say how much of them was cached.", human.Percent(part), long.count, longPrompt, whose, human.Duration(long.mean())),
		only(server.cachedTokens != "", "To see how much, "+server.cachedTokens+". ")+
			"Shorten the prompts or, if they repeat earlier ones, "+server.keepPrompts+".")
	f.Key = key
	return f
}
