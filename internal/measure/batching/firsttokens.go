package batching

// vLLM and SGLang count a request's time to first token when that token is made, streamed or not.

func (e *Estimator) firstTokenCandidate(r *request, w window) (candidate, bool) {
	at := e.firstTokenIn(r, w)
	c := candidate{request: r, value: between(at.low-r.Sent-usualTransit, at.high-r.Sent), shortfall: longestTransit}
	switch {
	case r.left() && r.FirstToken == 0 && r.End < w.to():
		c.cost = 2 // the server may not have noticed
	case r.Streamed && !r.firstTokenCameIn(w):
		c.cost = unlikely // possible, since a server holds back the start of a tool call
	case r.Streamed:
		c.cost = max(0, r.FirstToken-w.after.Asked) / secondsPerCost
	}
	return c, true
}

func (r *request) firstTokenCameIn(w window) bool {
	return r.FirstToken > 0 && r.FirstToken < w.to()+grace
}

// firstTokenIn is when a request had its first token, given that this was in the window.
func (e *Estimator) firstTokenIn(r *request, w window) bounds {
	if r.firstTokenCameIn(w) {
		return exactly(min(r.FirstToken, w.to()))
	}
	return between(max(w.from(), r.Sent), min(w.to(), e.outputDue(r)))
}

// learnFirstTokens goes by the server's stopwatch, which leaves out the way back to the proxy.
func (e *Estimator) learnFirstTokens(counted []candidate, w window) {
	times := make([]bounds, len(counted))
	total := w.after.TTFT.since(w.before.TTFT).Seconds
	for i, c := range counted {
		times[i], total = e.firstTokenIn(c.request, w).minus(transit), total+c.Sent
	}
	share(times, total)
	for i, c := range counted {
		c.firstToken = times[i]
		if c.FirstToken > 0 && misfit(bounds{low: c.FirstToken - longestTransit/2, high: c.FirstToken}, times[i].best) > 0 {
			c.firstToken = c.anyFirstToken() // the sum was somebody else's
		}
	}
	e.joinSteps(counted)
}

// anyFirstToken is what the proxy alone can say of the first token.
func (r *request) anyFirstToken() bounds {
	if r.FirstToken > 0 {
		return exactly(r.FirstToken).minus(transit)
	}
	return between(r.Sent, r.End)
}
