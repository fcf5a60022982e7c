package batching

import (
	"cmp"
	"math"
	"slices"
)

// SGLang counts a request's prefill when that ends, so work on the prompt began one prefill before the
// first token. Its own queue time leaves out tokenising and the step under way, but is counted at the
// start. Prefills end in the order in which they start, so the two counts bound each one's start.

// startsKept is how far back the readings are searched for a start.
const startsKept = 20.0

// outputLag is a token's way from the scheduler to the end of the server's stopwatch.
var outputLag = bounds{0, 0.002, 0.03}

func (e *Estimator) sglangTracks() []*track {
	firstTokens := &track{
		histogram: startHistogram, total: func(r Reading) Total { return r.TTFT }, due: e.outputDue,
		candidate: e.firstTokenCandidate, learn: e.learnFirstTokens,
	}
	prefills := &track{
		histogram: prefillHistogram, total: func(r Reading) Total { return r.Prefill }, due: e.outputDue,
		candidate: e.sglangPrefillCandidate, learn: e.sglangLearnPrefills, after: firstTokens,
	}
	ends := e.endTrack(e.sglangLearnEnds)
	ends.after = prefills
	return []*track{firstTokens, prefills, ends}
}

func (e *Estimator) sglangPrefillCandidate(r *request, w window) (candidate, bool) {
	c := candidate{request: r, value: between(0, w.to()-r.Sent)}
	if !r.firstToken.known() { // it may be on its way
		c.cost = 10
	}
	return c, true
}

func (e *Estimator) sglangLearnPrefills(prefilled []candidate, w window) {
	for _, c := range prefilled {
		if !c.firstToken.known() {
			c.firstToken = e.firstTokenIn(c.request, w).near(w.after.Asked)
		}
	}
	// In one step, a prompt that began earlier came first, and is likely a long one.
	place := func(c candidate) float64 { return c.Sent - c.PromptTokens/100_000 }
	slices.SortFunc(prefilled, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(e.stepOf(a.request).end, e.stepOf(b.request).end), cmp.Compare(place(a), place(b)))
	})
	var lengths bounds
	for i, c := range prefilled {
		var waited bool
		c.start, waited = e.sglangStart(w.before.Prefill.Count + float64(i+1))
		if c.start.known() && !waited {
			c.startGuess = e.nextStepAfterArrival(c.request)
		}
		lengths = lengths.plus(c.firstToken.minus(c.start))
	}
	if misfit(lengths, w.after.Prefill.since(w.before.Prefill).Seconds) > sameStep*float64(len(prefilled)) {
		for _, c := range prefilled {
			c.start = bounds{}
		}
	}
	e.learnPrefills(prefilled, w)
}

// sglangStart returns when the server's nth prefill began, if the readings show it, and whether
// those that began then had waited in the scheduler's queue.
func (e *Estimator) sglangStart(n float64) (start bounds, waited bool) {
	aborted := never // they started, and their prefills never ended
	for _, reading := range e.readings {
		aborted = min(aborted, reading.Queue.Count-reading.Prefill.Count)
	}
	at := slices.IndexFunc(e.readings, func(reading Reading) bool { return reading.Queue.Count >= n+aborted })
	if at < 1 {
		return bounds{}, false
	}
	before, after := e.readings[at-1], e.readings[at]
	return between(before.Asked, after.Answered), after.Queue.since(before.Queue).Seconds > usualTransit
}

// nextStepAfterArrival is when the scheduler saw the last request of a step: after the step under way.
func (e *Estimator) nextStepAfterArrival(r *request) float64 {
	arrival := max(r.Sent, e.stepOf(r).lastSent) + atOnce
	if s := e.stepAfter(arrival); s != nil && s.end < min(r.start.high, r.firstTokenSeen()-sameStep) {
		if length, _ := e.prefills.predict(s.tokens); s.end-length+usualStep < arrival {
			return s.end
		}
	}
	return arrival + usualStep/2
}

// sglangLearnEnds places the first tokens that the proxy did not see, by the replies' times per token.
// Unlike the histogram of first tokens, that does not rest on the order of requests.
func (e *Estimator) sglangLearnEnds(ended []candidate, w window) {
	e.learnTransit(ended, w.after.E2E.since(w.before.E2E).Seconds)
	var unstreamed []*request
	var paces, anyPaces []bounds
	for _, c := range ended {
		if !c.Streamed && c.Completed && c.OutputTokens > 1 {
			if !c.firstToken.known() {
				c.firstToken = c.anyFirstToken()
			}
			pace := c.serverEnd().minus(c.firstToken).times(1 / (c.OutputTokens - 1))
			anyPace := between(0, (c.End-c.Sent)/(c.OutputTokens-1)).near(pace.best)
			unstreamed, paces, anyPaces = append(unstreamed, c.request), append(paces, pace), append(anyPaces, anyPace)
		}
	}
	total := w.after.UnstreamedTPOT.since(w.before.UnstreamedTPOT)
	if int(total.Count) != len(unstreamed) {
		return
	}
	if misfit(sumOfBounds(paces), total.Seconds) > 0 {
		paces = anyPaces
	}
	share(paces, total.Seconds)
	for i, r := range unstreamed {
		at := r.serverEnd().minus(paces[i].times(r.OutputTokens - 1))
		r.placedByPace = len(unstreamed) == 1
		if at.error() < r.firstToken.error() || misfit(at, r.firstToken.best) > 0 {
			e.sglangMoveFirstToken(r, at)
		}
	}
}

// serverEnd is when a request ended by the server's stopwatch, had that started at the sending.
func (r *request) serverEnd() bounds {
	return bounds{r.End - 2*r.transit - leastError, r.End - r.transit, r.End}
}

// sglangMoveFirstToken forgets what was learned of a request that was mistaken for another.
func (e *Estimator) sglangMoveFirstToken(r *request, at bounds) {
	mistaken := math.Abs(r.firstToken.best-at.best) > 2*sameStep || !r.prefill.known()
	r.firstToken = at
	if mistaken {
		r.start, r.startGuess = bounds{}, 0
		r.prefill, _ = e.prefillGuess(r)
	}
}

func (e *Estimator) sglangStartOf(r *request) (bounds, bool) {
	switch {
	case r.prefill.known():
		start := r.firstToken.minus(r.prefill).minus(outputLag)
		if r.FirstToken == 0 && r.earliestStart > 0 && !r.placedByPace { // the first token may be another's
			start.low, start.high = r.Sent, r.End
		}
		return start, true
	case r.FirstToken > 0:
		prefill, _ := e.prefillGuess(&request{Request: r.Request, firstToken: r.anyFirstToken()})
		return r.anyFirstToken().minus(prefill), true
	}
	// The server goes on with a request whose client has left, so one that had started will show.
	start := r.leftWaiting()
	if next, _ := e.sglangStart(e.latest.Prefill.Count + 1); next.known() && next.best < r.End {
		start = next.within(r.Sent, r.End)
		start.high = r.End
	}
	return start, r.left()
}
