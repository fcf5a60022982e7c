package batching

// SGLang counts a request's wait when the scheduler starts it, and its prefill when that ends. The
// wait leaves out the intake: tokenising, and the rest of the step under way.

const (
	usualIntake   = 0.015
	slowIntake    = 0.15
	longestIntake = 5.0
)

func (e *Estimator) sglangTracks() []*track {
	starts := &track{
		histogram: startHistogram, total: func(r Reading) Total { return r.Queue }, due: e.outputDue,
		candidate: e.sglangStartCandidate, learn: e.sglangLearnStarts,
	}
	prefills := &track{
		histogram: prefillHistogram, total: func(r Reading) Total { return r.Prefill }, due: e.outputDue,
		candidate: e.sglangPrefillCandidate, learn: e.sglangLearnPrefills, after: starts,
	}
	return []*track{starts, prefills, e.endTrack(func(ended []candidate, w window) {
		learnTransit(ended, w.after.E2E.since(w.before.E2E).Seconds)
	})}
}

// startIn is when a request started, given that this was in the window.
func (e *Estimator) startIn(r *request, w window) bounds {
	return between(max(w.from(), r.Sent), min(w.to(), e.outputDue(r)))
}

func (e *Estimator) sglangStartCandidate(r *request, w window) (candidate, bool) {
	at := e.startIn(r, w)
	wait := between(max(0, at.low-r.Sent-2*usualIntake), at.high-r.Sent)
	return candidate{request: r, value: wait, shortfall: longestIntake}, true
}

func (e *Estimator) sglangLearnStarts(started []candidate, w window) {
	waits := make([]bounds, len(started))
	for i, c := range started {
		at := e.startIn(c.request, w)
		waits[i] = between(max(0, at.low-c.Sent-slowIntake), at.high-c.Sent).near(at.best - c.Sent - usualIntake)
	}
	share(waits, w.after.Queue.since(w.before.Queue).Seconds)
	for i, c := range started {
		at := e.startIn(c.request, w)
		c.start = exactly(c.Sent).plus(waits[i]).plus(bounds{0, usualIntake, longestIntake}).within(at.low, at.high)
	}
}

func (e *Estimator) sglangPrefillCandidate(r *request, w window) (candidate, bool) {
	c := candidate{request: r, value: e.firstTokenIn(r, w).minus(r.start).within(0, never), shortfall: longestTransit}
	return c, r.start.known() && r.start.low < w.to()
}

func (e *Estimator) sglangLearnPrefills(prefilled []candidate, w window) {
	prefills := make([]bounds, len(prefilled))
	for i, c := range prefilled {
		prefills[i] = c.value
	}
	share(prefills, w.after.Prefill.since(w.before.Prefill).Seconds)
	for i, c := range prefilled {
		c.prefill = prefills[i]
		start := e.firstTokenIn(c.request, w).minus(c.prefill)
		if c.firstTokenCameIn(w) {
			c.start = start.within(c.start.low, c.start.high)
		} else {
			c.start = c.start.within(start.low, start.high)
		}
	}
}
