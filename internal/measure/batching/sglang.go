package batching

// SGLang counts a request's wait when the scheduler starts it, and its prefill when that ends. The
// wait leaves out the intake: tokenising, and the rest of the step under way. So it only bounds the
// start, which is one prefill before the first token.

const (
	usualIntake   = 0.015
	longestIntake = 5.0
)

// outputLag is a token's way from the scheduler to the end of the server's stopwatch.
var outputLag = bounds{0, 0.002, 0.03}

func (e *Estimator) sglangTracks() []*track {
	starts := &track{
		histogram: startHistogram, total: func(r Reading) Total { return r.Queue }, due: e.outputDue,
		candidate: e.sglangStartCandidate, learn: e.sglangLearnStarts,
	}
	firstTokens := &track{
		histogram: firstTokenHistogram, total: func(r Reading) Total { return r.TTFT }, due: e.outputDue,
		candidate: e.sglangFirstTokenCandidate, learn: e.learnFirstTokens, after: starts,
	}
	prefills := &track{
		histogram: prefillHistogram, total: func(r Reading) Total { return r.Prefill }, due: e.outputDue,
		candidate: e.sglangPrefillCandidate, learn: e.sglangLearnPrefills, after: firstTokens,
	}
	ends := e.endTrack(e.sglangLearnEnds)
	ends.after = prefills
	return []*track{starts, firstTokens, prefills, ends}
}

// startIn is when a request started, given that this was in the window.
func (e *Estimator) startIn(r *request, w window) bounds {
	return between(max(w.from(), r.Sent), min(w.to(), e.outputDue(r)))
}

func (e *Estimator) sglangStartCandidate(r *request, w window) (candidate, bool) {
	at := e.startIn(r, w)
	wait := between(max(0, at.low-r.Sent-longestTransit), at.high-r.Sent)
	return candidate{request: r, value: wait, shortfall: longestIntake}, true
}

func (e *Estimator) sglangLearnStarts(started []candidate, w window) {
	for i, at := range moments(started, w.after.Queue.since(w.before.Queue)) {
		in := e.startIn(started[i].request, w)
		started[i].start = at.plus(bounds{0, usualIntake, longestIntake}).within(in.low, in.high)
	}
}

func (e *Estimator) sglangFirstTokenCandidate(r *request, w window) (candidate, bool) {
	c, _ := e.firstTokenCandidate(r, w)
	if !r.start.known() && r.FirstToken == 0 {
		c.cost += 10
	}
	return c, true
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
	e.learnPrefills(prefilled, w)
}

// sglangLearnEnds places the first tokens that the proxy did not see, by the replies' times per token.
// Unlike the histogram of first tokens, that does not rest on the order of requests.
func (e *Estimator) sglangLearnEnds(ended []candidate, w window) {
	learnTransit(ended, w.after.E2E.since(w.before.E2E).Seconds)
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
	mistaken := misfit(r.firstToken, at.best) > 2*sameStep || !r.prefill.known()
	r.firstToken = at
	if mistaken {
		r.prefill, _ = e.prefillGuess(r)
		r.start = bounds{}
	}
}

func (e *Estimator) sglangStartOf(r *request) (bounds, bool) {
	switch {
	case r.prefill.known():
		start := r.firstToken.minus(r.prefill).minus(outputLag)
		if r.start.known() && r.start.low < start.high && start.low < r.start.high {
			start = start.within(r.start.low, r.start.high)
		}
		return start, true
	case r.start.known():
		return r.start, true
	}
	return exactly(r.End), r.left() && r.FirstToken == 0 && !r.mayHaveStarted
}
