package report

import (
	"fmt"
	"time"

	"waitscope/internal/human"
	"waitscope/internal/store/history"
)

const (
	// minPause is the least gap between two tokens that a reader notices.
	minPause = 250 * time.Millisecond
	// heavyPrompt is about the number of tokens from which reading them is most of a step's cost.
	heavyPrompt = 512
)

// pressure is who held a batching server, and who suffered, while its gauges showed it short of something.
type pressure struct {
	queued       [queueCauses]queuedRequests
	retracting   holdings
	retractingMs float64   // that our requests were served meanwhile
	paused       incidents // streams with a long gap while requests were retracted

	retracted   incidents // by the replies' own word
	retractions int64
}

type queuedRequests struct {
	places, cache holdings
	prompts       promptWork
	waits         waits
	longest       example
}

// promptWork is the long prompts that a server read while it had a queue.
type promptWork struct {
	holdings                  // their uncached tokens
	timedTokens float64       // of those with a prefill time
	reading     time.Duration // in which it read at least one of those
}

// busy estimates the time spent on all the prompts from those that were timed.
func (w *promptWork) busy() time.Duration {
	if w.timedTokens == 0 || w.timedTokens < w.total/4 {
		return 0
	}
	return time.Duration(float64(w.reading) * w.total / w.timedTokens)
}

// add counts only the part of the prefill that comes after countedTo, so that prompts read together count once.
func (w *promptWork) add(d *history.Digest, queued intervals, countedTo int64) {
	read, exact := reading(d)
	tokens := float64(uncachedTokens(d)) * share(ms(queued.overlap(read)), ms(read.Length()))
	w.holdings.add(d.Key, tokens)
	if exact {
		w.timedTokens += tokens
		w.reading += queued.overlap(history.Interval{Start: min(max(read.Start, countedTo), read.End), End: read.End})
	}
}

// holdings is how much of the server each key held.
type holdings struct {
	byKey map[string]*float64
	total float64
}

func (h *holdings) add(key string, amount float64) {
	if amount <= 0 {
		return
	}
	if h.byKey == nil {
		h.byKey = map[string]*float64{}
	}
	*entry(h.byKey, key) += amount
	h.total += amount
}

// blame adds to a finding who held the most of something.
func (h *holdings) blame(f *Finding, what string) {
	if h.total == 0 {
		return
	}
	key, held := largest(h.byKey, func(held *float64) float64 { return *held })
	part := *held / h.total
	f.Figures["key_share"] = part
	amount := "about " + human.Percent(part)
	if part >= 0.99 {
		amount = "nearly all"
	}
	if part < 0.5 {
		f.Text += fmt.Sprintf(" No key held most of %s: the largest part, %s, went to %s.", what, amount, keyName(key))
		return
	}
	f.Key = key
	f.Text += fmt.Sprintf(" Of %s, %s went to %s.", what, amount, keyName(key))
}

// promptTokens is the server's count, or else the estimate that the key was charged by.
func promptTokens(d *history.Digest) int64 {
	if d.InputTokens >= 0 {
		return d.InputTokens
	}
	return max(0, d.ChargedTokens-max(0, d.OutputTokens))
}

func uncachedTokens(d *history.Digest) int64 { return promptTokens(d) - max(0, d.CachedTokens) }

// decoding is the time from a stream's first token to its end.
func decoding(d *history.Digest) history.Interval {
	return history.Interval{Start: d.Arrival + int64(d.TTFT), End: d.End()}
}

// hasPause reports whether a stream stood still, for other reasons than its own reader.
func hasPause(d *history.Digest) bool {
	return d.MaxGap >= minPause && d.TTFT >= 0 && d.MaxGap >= 3*d.TPOT && d.MaxGap > 2*d.Stall
}

func (p *pressure) add(d *history.Digest, server *conditions, inRange bool) {
	inSlot := d.InSlot()
	// A request's cache grows from its prompt to its whole reply.
	tokens := float64(1 + promptTokens(d) + max(0, d.OutputTokens)/2)
	long := uncachedTokens(d) >= heavyPrompt && !d.Is(history.NotServed)
	for cause, times := range server.queued {
		if len(times) == 0 {
			continue
		}
		queued, held := &p.queued[cause], ms(times.overlap(inSlot))
		queued.places.add(d.Key, held)
		queued.cache.add(d.Key, held*tokens)
		if long {
			queued.prompts.add(d, times, server.promptsTo)
		}
		if waiting := d.InQueue(); inRange && times.overlap(waiting) > 0 {
			queued.waits.add(requestWait{
				ms: float32(ms(waiting.Length())), estimated: d.Is(history.QueueEstimated),
				ongoing: d.Outcome == "" && d.Is(history.NotServed),
			})
			queued.longest.offer(d, waiting.Length())
		}
	}
	if read, exact := reading(d); long && exact {
		server.promptsTo = max(server.promptsTo, read.End)
	}
	served := ms(server.retracting.overlap(inSlot))
	p.retractingMs += served
	p.retracting.add(d.Key, tokens*served)
	if !inRange {
		return
	}
	if hasPause(d) && (d.Retractions > 0 || server.retracting.overlap(decoding(d)) > 0) {
		p.paused.add(d, d.MaxGap, d.Key)
	}
	if d.Retractions > 0 {
		p.retractions += d.Retractions
		p.retracted.add(d, d.E2E, d.Key)
	}
}
