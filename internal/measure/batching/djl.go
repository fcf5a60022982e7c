package batching

import (
	"cmp"
	"math"
	"slices"
)

// DJL Serving counts a request's wait when a worker picks it up, and again when the worker hands it
// over to the rolling batch. Work on its prompt begins with the next step, and that step ends with its
// first token. Its queue keeps no order of arrival. A model with no rolling batch has done all its work by the handover.

const (
	// atOnce is the gap within which two moments count as one.
	atOnce = 0.005
	// usualStep stands in until a reply has shown the pace.
	usualStep = 0.025
	// firstTokenWait is how long a handover waits to be matched with the first token that follows it.
	firstTokenWait = 1.6
	// engineMemory is how long a queue inside the engine is remembered.
	engineMemory = 60.0
)

// handover is what is known of a request's way into DJL's batch.
type handover struct {
	pickedUp, at bounds
	waited       bool // for a place, and so was handed over between two steps
	running      int  // the requests that were in the batch then
	checked      bool // against its first token
}

// rollingBatch replays the steps of DJL's batch that work on prompts.
type rollingBatch struct {
	unplaced []*request // handed over, in that order, and not yet given a step
	last     promptStep
	pace     float64 // of a step without prompts
	meanPace float64 // of recent replies, with the prompts that held them up

	absent bool // the last reply came with its handover
	// An engine such as vLLM may have a queue of its own, which only a stream gives away.
	engineQueued float64 // when one last did
	lastWait     float64 // when DJL last counted a request that had waited
	mostChecked  int     // the most that were seen to run with no such queue
}

type promptStep struct {
	start      bounds
	tokens     float64
	firstToken float64 // its end, if it had a stream
}

func (e *Estimator) djlTracks() []*track {
	// DJL counts through its log, which may be a little behind.
	due := func(r *request) float64 { return e.outputDue(r) + grace }
	pickUps := &track{
		histogram: startHistogram, total: func(r Reading) Total { return r.Queue }, due: due, candidate: e.djlCandidate,
		delay: firstTokenWait, unordered: true,
		learn: func(counted []candidate, w window) {
			for i, at := range moments(counted, w.after.Queue.since(w.before.Queue)) {
				counted[i].handover.pickedUp = at
			}
		},
	}
	return []*track{pickUps, {
		histogram: handoverHistogram, total: func(r Reading) Total { return r.E2E }, due: due, candidate: e.djlCandidate,
		learn: e.djlLearnHandovers, delay: firstTokenWait, unordered: true,
	}}
}

func (e *Estimator) djlCandidate(r *request, w window) (candidate, bool) {
	at := between(max(w.from(), r.Sent), min(w.to(), e.outputDue(r)))
	wait := between(max(0, at.low-r.Sent-usualTransit), at.high-r.Sent)
	c := candidate{request: r, value: wait, shortfall: longestTransit, cost: 2 * firstTokenWait}
	// Among those that came together, the sooner the output, the likelier.
	if r.FirstToken > 0 || r.Completed {
		c.cost = min(c.cost, cmp.Or(r.FirstToken, r.End)-w.to())
	} else if r.Streamed && r.End == 0 {
		c.cost *= 3
	}
	return c, true
}

func (e *Estimator) djlLearnHandovers(counted []candidate, w window) {
	for i, at := range moments(counted, w.after.E2E.since(w.before.E2E)) {
		counted[i].handover.at = at
	}
	slices.SortFunc(counted, func(a, b candidate) int { return cmp.Compare(a.handover.at.best, b.handover.at.best) })
	for _, c := range counted {
		r, at := c.request, c.handover.at
		for _, other := range e.requests {
			if other != r && other.handover.at.known() && other.handover.at.best <= at.best && other.end() > at.best {
				r.handover.running++
			}
		}
		r.handover.waited = at.best-r.Sent > 2*usualTransit
		if r.handover.waited {
			e.batch.lastWait = w.to()
			e.batch.mostChecked = max(e.batch.mostChecked, r.handover.running)
		}
		if r.Completed || r.end() > at.best { // DJL skips a request whose client has left
			e.batch.unplaced = append(e.batch.unplaced, r)
		}
	}
}

// djlAdvance places the requests whose steps are over: those with output, and all before them.
func (e *Estimator) djlAdvance(covered float64) {
	over := 0
	for i, r := range e.batch.unplaced {
		if cmp.Or(r.FirstToken, r.end()) < covered {
			over = i + 1
		}
	}
	for _, r := range e.batch.unplaced[:over] {
		e.djlPlace(r)
	}
	e.batch.unplaced = slices.Delete(e.batch.unplaced, 0, over)
	for _, r := range e.requests {
		if !r.handover.checked && r.FirstToken > 0 && r.FirstToken < covered {
			e.djlCheck(r)
		}
	}
}

func (b *rollingBatch) step() float64 { return cmp.Or(b.pace, usualStep) }

// learnPace follows the quickest recent replies, since the others were held up by prompts.
func (b *rollingBatch) learnPace(r Request) {
	if r.FirstToken > 0 && r.OutputTokens > 4 {
		pace := (r.End - r.FirstToken) / (r.OutputTokens - 1)
		b.pace, b.meanPace = min(pace, cmp.Or(b.pace*1.02, never)), 0.8*cmp.Or(b.meanPace, pace)+0.2*pace
	}
}

func (e *Estimator) djlEndOf(step promptStep) bounds {
	if step.firstToken > 0 {
		return exactly(step.firstToken)
	}
	guess, _ := e.prefills.predict(step.tokens)
	return step.start.plus(bounds{0, guess, 2 * guess})
}

// djlPlace finds the step in which a request's prompt was worked on.
func (e *Estimator) djlPlace(r *request) {
	batch, at := &e.batch, r.handover.at
	if r.handover.checked {
		return
	}
	if (r.Completed || r.FirstToken > 0) && r.earliestStart == 0 {
		batch.absent = cmp.Or(r.FirstToken, r.End)-at.best < 2*atOnce
	}
	if batch.absent {
		r.start = r.handover.pickedUp
		return
	}
	last, lastEnd := &batch.last, e.djlEndOf(batch.last)
	joins := at.best <= last.start.best
	if r.FirstToken > 0 && last.firstToken > 0 {
		joins = math.Abs(r.FirstToken-last.firstToken) < batch.step()/2
	}
	switch {
	case joins:
		r.start = last.start.within(at.best, never)
		last.tokens, last.firstToken = last.tokens+r.PromptTokens, cmp.Or(last.firstToken, r.FirstToken)
		return
	case r.handover.waited || r.handover.running == 0:
		r.start = at.plus(bounds{0, 0, batch.step()})
	case at.best < lastEnd.best:
		r.start = bounds{max(at.low, lastEnd.low), lastEnd.best, lastEnd.high}
	default:
		r.start = at.plus(between(0, batch.step()))
		r.start.high = max(r.start.high, lastEnd.high)
	}
	if length := last.firstToken - last.start.best; length > 0 && length < 2*firstTokenWait {
		e.prefills.add(last.tokens, last.firstToken-last.start.best)
	}
	*last = promptStep{r.start, r.PromptTokens, r.FirstToken}
}

// moments returns when each request's wait ended, given what the waits add up to.
func moments(counted []candidate, growth Total) []bounds {
	times := make([]bounds, len(counted))
	for i, c := range counted {
		times[i] = c.value
	}
	share(times, growth.Seconds)
	for i, c := range counted {
		times[i] = times[i].plus(exactly(c.Sent))
	}
	return times
}
