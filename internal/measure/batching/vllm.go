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
		c.cost = unlikely // possible, since a server holds back the start of a tool call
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

// vllmLearnFirstTokens goes by the server's stopwatch, which leaves out the way back to the proxy.
func (e *Estimator) vllmLearnFirstTokens(counted []candidate, w window) {
	times := make([]bounds, len(counted))
	total := w.after.TTFT.since(w.before.TTFT).Seconds
	for i, c := range counted {
		times[i], total = e.firstTokenIn(c.request, w).minus(transit), total+c.Sent
	}
	share(times, total)
	for i, c := range counted {
		c.firstToken = times[i]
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
	lengths := w.after.E2E.since(w.before.E2E).Seconds
	learnTransit(ended, lengths)
	vllmCheckFirstTokens(ended, lengths-w.after.Decode.since(w.before.Decode).Seconds)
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

// vllmCheckFirstTokens uses that the times to first token add up to the lengths less the decodes.
// Unlike the histogram of first tokens, that does not rest on the order of requests.
func vllmCheckFirstTokens(ended []candidate, total float64) {
	times := make([]bounds, len(ended))
	var sum bounds
	for i, c := range ended {
		if !c.firstToken.known() {
			c.firstToken = c.anyFirstToken()
		}
		times[i], total, sum = c.firstToken, total+c.Sent, sum.plus(c.firstToken)
	}
	mistaken := total < sum.low-usualTransit || total > sum.high+usualTransit+ended[0].transit*float64(len(ended))
	for i, c := range ended {
		if mistaken {
			times[i] = c.anyFirstToken().near(c.firstToken.best)
		}
	}
	share(times, total)
	for i, c := range ended {
		// The lengths end when the server's front end gets to them, which can be late.
		if mistaken || times[i].error() < c.firstToken.error() || times[i].best < c.firstToken.best {
			c.firstToken = times[i]
		}
	}
}

// anyFirstToken is what the proxy alone can say of the first token.
func (r *request) anyFirstToken() bounds {
	if r.FirstToken > 0 {
		return exactly(r.FirstToken).minus(transit)
	}
	return between(r.Sent, r.End)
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
	return between(r.End-guess-longestTransit/2, r.End).near(r.End), !r.mayHaveStarted
}
