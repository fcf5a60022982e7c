package batching

// vLLM counts a request's time to first token when that token is made, and its prefill and decode
// when it finishes. Work on the prompt began one prefill before the first token.

func (e *Estimator) vllmTracks() []*track {
	firstTokens := &track{
		histogram: startHistogram, total: func(r Reading) Total { return r.TTFT }, due: e.outputDue,
		candidate: e.vllmFirstTokenCandidate, learn: e.vllmLearnFirstTokens,
	}
	ends := e.endTrack(e.vllmLearnPrefills)
	ends.after = firstTokens
	return []*track{firstTokens, ends}
}

func (e *Estimator) vllmFirstTokenCandidate(r *request, w window) (candidate, bool) {
	at := e.firstTokenIn(r, w)
	c := candidate{request: r, value: between(at.low-r.Sent-usualTransit, at.high-r.Sent), shortfall: longestTransit}
	if r.Streamed && !r.firstTokenCameIn(w) {
		c.cost = 10 // possible, since a server holds back the start of a tool call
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

func (e *Estimator) vllmLearnFirstTokens(counted []candidate, w window) {
	times := make([]bounds, len(counted))
	total := w.after.TTFT.since(w.before.TTFT).Seconds
	for i, c := range counted {
		times[i], total = e.firstTokenIn(c.request, w), total+c.Sent
	}
	share(times, total)
	for i, c := range counted {
		c.firstToken = times[i]
		if c.firstTokenCameIn(w) {
			c.firstToken = e.firstTokenIn(c.request, w)
		}
	}
	e.vllmLearnFromGauge(w)
}

// vllmLearnFromGauge finds the requests in mid-prefill: those that run beyond the ones with output.
func (e *Estimator) vllmLearnFromGauge(w window) {
	inPrefill := w.after.Running
	for _, r := range e.requests {
		if r.counted[startHistogram] == found && r.end()+2*grace > w.after.Asked {
			inPrefill--
		}
	}
	for _, r := range e.requests {
		if inPrefill <= 0 || r.Sent > w.after.Asked {
			return
		}
		if r.counted[startHistogram] == notYet && e.outputDue(r) > w.after.Asked {
			inPrefill--
			if !r.start.known() {
				r.start = between(max(r.Sent, w.from()-longestTransit), w.to()).near(w.from())
			}
		}
	}
}

func (e *Estimator) vllmLearnPrefills(ended []candidate, w window) {
	if len(ended) == 0 {
		return
	}
	vllmLearnDecodes(ended, w.after.Decode.since(w.before.Decode).Seconds)
	prefills := make([]bounds, len(ended))
	var tokens float64
	for i, c := range ended {
		prefills[i], tokens = e.prefillGuess(c.request), tokens+c.PromptTokens
	}
	total := w.after.Prefill.since(w.before.Prefill)
	sharePrefills(prefills, total.Seconds)
	for i, c := range ended {
		c.prefill, c.start = prefills[i], c.firstToken.minus(prefills[i])
	}
	e.prefills.add(tokens/total.Count, total.Seconds/total.Count)
}

// sharePrefills scales the guesses first, since a prefill's error grows with its length.
func sharePrefills(prefills []bounds, total float64) {
	for range 3 {
		var sum float64
		for _, prefill := range prefills {
			sum += prefill.best
		}
		for i, prefill := range prefills {
			prefills[i] = prefill.near(prefill.best * total / max(sum, 1e-9))
		}
	}
	share(prefills, total)
}

// vllmLearnDecodes places the first tokens that the proxy did not see, one decode before the end.
func vllmLearnDecodes(ended []candidate, seconds float64) {
	times := make([]bounds, len(ended))
	total := -seconds
	for i, c := range ended {
		switch {
		case c.firstToken.known():
		case c.FirstToken > 0:
			c.firstToken = exactly(c.FirstToken)
		default:
			c.firstToken = between(c.Sent, c.End)
		}
		times[i], total = c.firstToken, total+c.End
	}
	share(times, total)
	for i, c := range ended {
		if c.FirstToken == 0 && (len(ended) == 1 || times[i].error() < c.firstToken.error()) {
			c.firstToken = times[i]
		}
	}
}

func (e *Estimator) prefillGuess(r *request) bounds {
	longest := r.firstToken.high - r.Sent
	guess, _ := e.prefills.predict(r.PromptTokens)
	return between(0, longest).near(guess)
}

// vllmStartOfLeaver is for a request that vLLM never finished, and so left out of its prefill times.
func (e *Estimator) vllmStartOfLeaver(r *request) (bounds, bool) {
	switch {
	case r.firstToken.known():
		guess, learned := e.prefills.predict(r.PromptTokens)
		r.prefill = e.prefillGuess(r)
		if learned {
			r.prefill.high = max(r.prefill.best, min(r.prefill.high, 3*guess))
		}
		return r.firstToken.minus(r.prefill), learned
	case r.FirstToken > 0:
		return bounds{}, false
	case r.start.known():
		return r.start, true
	}
	// Its last moments may have been prefill, which no reading showed.
	guess, _ := e.prefills.predict(r.PromptTokens)
	return between(r.End-guess-longestTransit/2, r.End).near(r.End), true
}
