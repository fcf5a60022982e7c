package batching

import (
	"cmp"
	"math"
	"slices"
)

// DJL Serving counts a request's wait when a worker picks it up, and again when the worker hands it
// over to the rolling batch. Work on its prompt begins with the next step, and that step ends with its
// first token. A model with no rolling batch has done all its work by the handover.

const (
	// atOnce is the gap within which two moments count as one.
	atOnce = 0.005
	// usualStep stands in until a reply has shown the pace.
	usualStep = 0.025
	// engineMemory is how long a queue inside the engine is remembered.
	engineMemory = 60.0
)

// handover is what is known of a request's way into DJL's batch.
type handover struct {
	pickedUp, at   bounds
	running        int  // the requests that were in the batch then
	checked        bool // against its first token
	queuedInEngine bool
}

// waitedForPlace reports whether the batch was full. Then the handover comes between two steps.
func (h *handover) waitedForPlace() bool {
	return h.pickedUp.known() && h.at.best-h.pickedUp.best > atOnce
}

// rollingBatch replays the steps of DJL's batch that work on prompts.
type rollingBatch struct {
	unplaced []*request // handed over, in that order, and not yet given a step
	last     promptStep
	pace     float64 // of a step without prompts

	absent bool // the last reply came with its handover
	// An engine such as vLLM may have a queue of its own, which only a stream gives away.
	engineQueued float64 // when one last did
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
		learn: func(counted []candidate, w window) {
			for i, at := range moments(counted, w.after.Queue.since(w.before.Queue)) {
				counted[i].handover.pickedUp = at
			}
		},
	}
	return []*track{pickUps, {
		histogram: handoverHistogram, total: func(r Reading) Total { return r.E2E }, due: due, candidate: e.djlCandidate,
		learn: e.djlLearnHandovers, after: pickUps,
	}}
}

func (e *Estimator) djlCandidate(r *request, w window) (candidate, bool) {
	at := e.startIn(r, w)
	wait := between(max(0, at.low-r.Sent-usualTransit), at.high-r.Sent)
	return candidate{request: r, value: wait, shortfall: longestTransit}, true
}

func (e *Estimator) djlLearnHandovers(counted []candidate, w window) {
	slices.SortFunc(counted, func(a, b candidate) int { return cmp.Compare(a.Sent, b.Sent) })
	for i, at := range moments(counted, w.after.E2E.since(w.before.E2E)) {
		r := counted[i].request
		for _, other := range e.requests {
			if other.handover.at.known() && other.end() > at.best {
				r.handover.running++
			}
		}
		r.handover.at = at
		if r.handover.waitedForPlace() {
			e.batch.mostChecked = max(e.batch.mostChecked, r.handover.running)
		}
		if r.end() > r.handover.pickedUp.best { // DJL skips a request whose client has left by then
			e.batch.unplaced = append(e.batch.unplaced, r)
		}
	}
}

// djlAdvance places the requests whose steps are over: those with output, and all before them.
func (e *Estimator) djlAdvance(now float64) {
	over := 0
	for i, r := range e.batch.unplaced {
		if cmp.Or(r.FirstToken, r.end())+grace <= now {
			over = i + 1
		}
	}
	for _, r := range e.batch.unplaced[:over] {
		e.djlPlace(r)
	}
	e.batch.unplaced = slices.Delete(e.batch.unplaced, 0, over)
	for _, r := range e.requests {
		if r.start.known() && !r.handover.checked && r.FirstToken > 0 && r.FirstToken+grace <= now {
			e.djlCheck(r)
		}
	}
}

func (b *rollingBatch) step() float64 { return cmp.Or(b.pace, usualStep) }

// learnPace follows the quickest recent replies, since the others were held up by prompts.
func (b *rollingBatch) learnPace(r Request) {
	if r.FirstToken > 0 && r.OutputTokens > 4 {
		b.pace = min((r.End-r.FirstToken)/(r.OutputTokens-1), cmp.Or(b.pace*1.02, never))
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
	if r.Completed || r.FirstToken > 0 {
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
	case r.handover.waitedForPlace() || r.handover.running == 0:
		r.start = at.plus(bounds{0, 0, batch.step()})
	case at.best < lastEnd.best:
		r.start = bounds{max(at.low, lastEnd.low), lastEnd.best, lastEnd.high}
	default:
		r.start = at.plus(between(0, batch.step()))
		r.start.high = max(r.start.high, lastEnd.high)
	}
	if last.firstToken > last.start.best {
		e.prefills.add(last.tokens, last.firstToken-last.start.best)
	}
	*last = promptStep{r.start, r.PromptTokens, r.FirstToken}
}

// djlCheck looks at the other requests' first tokens and ends, which mark the ends of steps. Only one
// step should end between a stream's handover and the step of its first token.
func (e *Estimator) djlCheck(r *request) {
	batch, earliest, latest := &e.batch, never, -never
	note := func(moment float64) {
		if moment > r.handover.at.high+atOnce && moment < r.FirstToken-batch.step()/2 {
			earliest, latest = min(earliest, moment), max(latest, moment)
		}
	}
	for _, other := range e.requests {
		note(other.FirstToken)
		if other.Completed {
			note(other.End)
		}
	}
	r.handover.checked, r.handover.queuedInEngine = true, latest-earliest > batch.step()+2*usualTransit
	if r.handover.queuedInEngine {
		batch.engineQueued = r.FirstToken
		return
	}
	batch.mostChecked = max(batch.mostChecked, r.handover.running)
	if latest > r.start.best {
		r.start = bounds{r.start.low, latest, max(r.start.high, latest)}
	}
}

func (e *Estimator) djlStartOf(r *request) (bounds, bool) {
	h, batch := &r.handover, &e.batch
	switch {
	case r.left() && batch.absent && h.pickedUp.known():
		return h.pickedUp, true
	case r.left() && r.FirstToken == 0 && (!h.at.known() || h.at.best >= r.End):
		return exactly(r.End), !r.mayHaveStarted
	case h.checked || h.running == 0 || batch.absent:
		return r.start, r.start.known() && !h.queuedInEngine
	}
	// Nothing shows when the engine began this one, so it must be like the streams that were checked.
	return r.start, r.start.known() && batch.engineQueued+engineMemory < r.Sent && h.running <= 2*batch.mostChecked+4
}
