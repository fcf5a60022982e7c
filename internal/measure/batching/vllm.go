package batching

// vLLM counts a request's time to first token when that token is made, and its prefill and decode
// when it finishes. Work on the prompt began one prefill before the first token.

func (e *Estimator) vllmTracks() []*track {
	firstTokens := &track{
		histogram: startHistogram, total: func(r Reading) Total { return r.TTFT }, due: e.outputDue,
		candidate: e.firstTokenCandidate,
		learn: func(counted []candidate, w window) {
			e.vllmLearnFirstTokens(counted, w)
			e.vllmLearnFromGauges(w, len(counted) > 0)
		},
	}
	ends := e.endTrack(e.vllmLearnPrefills)
	ends.after = firstTokens
	return []*track{firstTokens, ends}
}

func (e *Estimator) vllmLearnPrefills(ended []candidate, w window) {
	if len(ended) == 0 {
		return
	}
	lengths := w.after.E2E.since(w.before.E2E).Seconds
	e.learnTransit(ended, lengths)
	vllmCheckFirstTokens(ended, lengths-w.after.Decode.since(w.before.Decode).Seconds)
	e.learnPrefills(ended, w)
	for _, c := range ended {
		c.start = c.firstToken.minus(c.prefill)
	}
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
		if c.FirstToken > 0 && misfit(bounds{low: c.FirstToken - longestTransit/2, high: c.FirstToken}, times[i].best) > 0 {
			c.firstToken = c.anyFirstToken() // the sum was somebody else's
		}
	}
	e.joinSteps(counted)
}
