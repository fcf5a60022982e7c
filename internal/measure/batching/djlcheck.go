package batching

// A handover is matched to a request by the length of its wait alone, so requests that came together get
// mistaken for each other. Their output shows it.

// djlCheck looks at the other requests' first tokens and ends, which mark the ends of steps. A stream was
// started after the last of those, and at most one should lie between its handover and its start.
func (e *Estimator) djlCheck(r *request) {
	batch, earliest, latest := &e.batch, never, -never
	note := func(moment float64) {
		if moment > max(r.Sent, r.handover.at.high)+atOnce && moment < r.FirstToken-batch.step()/2 {
			earliest, latest = min(earliest, moment), max(latest, moment)
		}
	}
	for _, other := range e.requests {
		note(other.FirstToken)
		if other.Completed {
			note(other.End)
		}
	}
	r.handover.checked = true
	prefill, _ := e.prefills.predict(r.PromptTokens)
	several := latest-earliest > batch.step()+2*usualTransit
	switch {
	case several && batch.lastWait < r.Sent: // DJL knows of no such wait
		r.start, batch.engineQueued = bounds{}, r.FirstToken
	case several || !r.start.known():
		r.start = between(max(r.Sent, latest), r.FirstToken).near(r.FirstToken - prefill)
	default:
		batch.mostChecked = max(batch.mostChecked, r.handover.running)
		r.start = r.start.within(latest, never)
		r.start.high = max(r.start.high, r.FirstToken-prefill)
	}
}

func (e *Estimator) djlStartOf(r *request) (bounds, bool) {
	h, batch := &r.handover, &e.batch
	switch {
	case batch.absent:
		return h.pickedUp.within(0, r.End), h.pickedUp.known()
	case h.checked:
		return r.start, r.start.known()
	case r.left() && !r.start.known():
		return r.leftWaiting(), true
	case r.start.known() && h.running == 0 && !h.waited:
		return r.start, true
	}
	// Nothing shows when the engine began this one, so it must be like the streams that were checked.
	start := e.djlFitToLength(r)
	return start, start.known() && batch.engineQueued+engineMemory < r.Sent && h.running <= 2*batch.mostChecked+4
}

// djlFitToLength corrects the start of a reply that was not streamed, if its tokens cannot have taken the
// time since then.
func (e *Estimator) djlFitToLength(r *request) bounds {
	if !r.Completed || r.OutputTokens == 0 || e.batch.pace == 0 {
		return r.start
	}
	prefill, _ := e.prefills.predict(r.PromptTokens)
	usual := prefill + (r.OutputTokens-1)*e.batch.meanPace
	start := exactly(r.End).minus(bounds{0.8 * r.OutputTokens * e.batch.pace, usual, 2*usual + firstTokenWait})
	switch {
	case misfit(start, r.start.best) > 0:
		return start
	case r.earliestStart > 0:
		return start.near(r.start.best)
	}
	return r.start
}
