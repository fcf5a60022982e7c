package batching

// vLLM counts a request's time to first token when that token is made, and its prefill and decode
// when it finishes. Work on the prompt began one prefill before the first token.

func (e *Estimator) vllmTracks() []*track {
	firstTokens := &track{
		histogram: startHistogram, total: func(r Reading) Total { return r.TTFT }, due: e.outputDue,
		candidate: e.firstTokenCandidate,
		learn: func(counted []candidate, w window) {
			e.learnFirstTokens(counted, w)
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
