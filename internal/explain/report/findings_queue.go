package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"waitscope/internal/human"
	"waitscope/proxy"
)

// largest returns the name whose value measures the most, and of equals the first in order.
func largest[V any](values map[string]*V, measure func(*V) float64) (string, *V) {
	if len(values) == 0 {
		return "", new(V)
	}
	name := slices.MaxFunc(slices.Sorted(maps.Keys(values)), func(a, b string) int {
		return cmp.Compare(measure(values[a]), measure(values[b]))
	})
	return name, values[name]
}

func (b *builder) keysInUse() (keys int) {
	for _, row := range b.Keys {
		if row.Requests > 0 {
			keys++
		}
	}
	return keys
}

// queueing says who it was behind, when most waiting was queueing.
func (b *builder) queueing() *Finding {
	q := b.queues
	// Episodes include requests that arrived before the range, and the phases include overhead.
	queuedMs := min(q.waitedMs, b.phaseMs(proxy.PhaseGate)+b.phaseMs(proxy.PhaseQueue))
	queued := share(queuedMs, b.waitingMs())
	var all tally
	for _, t := range q.keys {
		all.add(t.tally)
	}
	if b.TooLittleData || queued <= 0.5 || all.waits < 3 || share(all.waits, b.Requests) < 0.01 {
		return nil
	}
	key, top := largest(q.keys, func(t *keyQueueing) float64 { return t.caused })
	_, unluckiest := largest(q.keys, func(t *keyQueueing) float64 { return ms(t.longest.amount) })
	worst := unluckiest.longest
	blame := share(top.caused, q.waitedMs)
	f := &Finding{
		Range: q.worstRange(key), RequestID: worst.id,
		Figures: figures{"queue_share": queued, "waited_ms": q.waitedMs, "requests_waited": float64(all.waits), "longest_ms": ms(worst.amount)},
	}
	sums := fmt.Sprintf("%s queued for %s on average and %s at most, which was %s of all waiting",
		human.Count(all.waits, "request"), human.Duration(q.waitedMs/float64(all.waits)), human.Duration(ms(worst.amount)), human.Percent(queued))
	switch explained := share(all.caused, q.waitedMs); {
	case explained < 0.5 && b.Queue.Unknown == 0 && b.evidence.coldStarts == 0:
		f.Kind, f.Figures["unexplained_share"] = KindBypass, 1-explained
		f.Text = fmt.Sprintf("Most waiting was queueing, but not behind requests that passed this proxy: %s, and for %s of that none of ours held a slot.",
			sums, human.Percent(1-explained))
		f.Advice = "Look for clients that reach the server directly, or for a machine too busy to run it."
	case blame >= 0.6 && b.keysInUse() > 1:
		f.Kind, f.Key, f.Figures["key_share"] = KindBehindOneKey, key, blame
		f.Figures["own_share"] = share(top.waited, q.waitedMs)
		f.Text = fmt.Sprintf("Most waiting was queueing behind %s: %s. It held the slots for %s of that time, and %s of it was spent by its own requests.",
			keyName(key), sums, human.Percent(blame), human.Percent(f.Figures["own_share"]))
	default:
		f.Kind = KindQueueing
		f.Text = fmt.Sprintf("Most waiting was queueing for a slot: %s.", sums)
		f.Advice = "Give the server more slots, or send fewer requests at once. `waitscope bench --clients 1,2,4,8` finds how many it can take."
	}
	return f
}

func (b *builder) starvation() *Finding {
	key, flood := largest(b.queues.floods, func(f *flood) float64 { return f.othersMs })
	victim, suffered := largest(flood.victims, func(t *tally) float64 { return t.waited })
	if b.TooLittleData || suffered.waits == 0 || suffered.waits < 3 && suffered.waited < 500 {
		return nil
	}
	mean := suffered.waited / float64(suffered.waits)
	blame := share(flood.own.caused-flood.own.causedItself, flood.othersMs)
	victims := keyName(victim)
	if others := len(flood.victims) - 1; others > 0 {
		victims += " and " + human.Count(others, "other key")
	}
	return &Finding{
		Kind: KindStarvation, Key: key, Range: flood.worst.Range(), RequestID: b.queues.keys[victim].longest.id,
		Text: fmt.Sprintf("A backlog from %s starved %s: it had %s in the server's queue, and held the slots for %s of the time that other keys waited. "+
			"Behind it, %s from %s waited %s on average.",
			keyName(key), victims, human.Count(flood.own.waits, "request"), human.Percent(blame),
			human.Count(suffered.waits, "request"), keyName(victim), human.Duration(mean)),
		Advice: "Run `waitscope serve` with `--max-concurrent auto`. The gate gives each free slot to the key that has had the least.",
		Figures: figures{
			"key_share": blame, "key_requests": float64(flood.own.waits), "victims": float64(len(flood.victims)),
			"victim_requests": float64(suffered.waits), "victim_mean_wait_ms": mean,
		},
	}
}

// crowding stands in for the two above where the server gives no queue time.
func (b *builder) crowding() *Finding {
	bands := slices.DeleteFunc(slices.Clone(b.ByLoad), func(row LoadRow) bool { return row.TTFT == nil })
	if b.Queue.Unknown <= b.Queue.Known || len(bands) < 2 || b.phaseMs(proxy.PhaseGate) > b.waitingMs()/2 {
		return nil
	}
	// A flood leaves few requests at low load, so the quiet band may be small.
	quiet := bands[0]
	crowded := slices.MaxFunc(bands[1:], func(x, y LoadRow) int {
		return cmp.Compare(x.TTFT.P50*float64(x.TTFT.Count), y.TTFT.P50*float64(y.TTFT.Count))
	})
	if crowded.TTFT.Count < minRequests || crowded.TTFT.P50 < 3*quiet.TTFT.P50 || crowded.TTFT.P50-quiet.TTFT.P50 < 200 {
		return nil
	}
	f := &Finding{
		Kind: KindCrowding,
		Text: fmt.Sprintf("TTFT rose with load: its median was %s with %s others in flight, and %s with %s. The server does not say how much of that was queueing.",
			human.Duration(quiet.TTFT.P50), quiet.InFlight, human.Duration(crowded.TTFT.P50), crowded.InFlight),
		Figures: figures{"quiet_ttft_ms": quiet.TTFT.P50, "crowded_ttft_ms": crowded.TTFT.P50, "crowded_requests": float64(crowded.TTFT.Count)},
	}
	if q := b.queues; q.samplesWaiting > 0 {
		f.Text += fmt.Sprintf(" Its gauge showed a queue in %d of %s, of up to %g.", q.samplesWaiting, human.Count(q.samples, "scrape"), q.scrapedPeak)
	}
	top := slices.MaxFunc(b.Keys, func(x, y Usage) int { return cmp.Compare(x.SlotShare, y.SlotShare) })
	if top.SlotShare >= 2.0/3 && !top.Rest && b.keysInUse() > 1 {
		f.Key, f.Figures["key_share"] = top.Name, top.SlotShare
		f.Text += fmt.Sprintf(" Of the time being served, %s went to %s.", human.Percent(top.SlotShare), keyName(top.Name))
		f.Advice = "Run `waitscope serve` with `--max-concurrent N`, where N is how many the server runs well at once. " +
			"The gate shares those places fairly among keys, and measures the wait exactly."
	}
	return f
}

func (b *builder) stillWaiting() *Finding {
	stuck := &b.evidence.stuck
	if stuck.count == 0 {
		return nil
	}
	return stuck.finding(KindStillWaiting, figures{},
		fmt.Sprintf("There is no output yet for %s. The oldest, from %s, has waited %s so far.",
			human.Count(stuck.count, "unfinished request"), keyName(stuck.worst.key), human.Duration(ms(stuck.worst.amount))), "")
}

// unseen leaves the gate out: no scrape could see that.
func (b *builder) unseen() *Finding {
	all, unseen, longest := b.queues.scrapedEpisodes()
	if unseen < 3 || share(unseen, all) < 0.25 || b.phaseMs(proxy.PhaseGate) > b.phaseMs(proxy.PhaseQueue) {
		return nil
	}
	return &Finding{
		Kind: KindUnseen, Range: longest.Range(),
		Text: fmt.Sprintf("Scrapes of the server's own gauge missed %d of %s, the longest of which lasted %s.",
			unseen, human.Count(all, "queue episode"), human.Duration(ms(longest.Length()))),
		Advice:  "Alert on `waitscope.queue.time` or `waitscope.queue.depth.peak`, which come from events and not from samples.",
		Figures: figures{"episodes": float64(all), "unseen": float64(unseen), "longest_ms": ms(longest.Length())},
	}
}
