package batching

import "math"

// sglangLearnEnds places the first tokens that the proxy did not see, by the replies' times per token.
// That does not rest on the order of requests.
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
	mistaken := misfit(r.firstToken, at.best) > sameStep || !r.prefill.known() || at.best < r.start.best-sameStep
	moved := math.Abs(r.firstToken.best-at.best) > sameStep
	r.firstToken = at
	if mistaken {
		r.start, r.startGuess = bounds{}, 0
		r.prefill, _ = e.prefillGuess(r)
	} else if guess, shown := e.prefillGuess(r); moved && r.prefill.error() > sameStep && (shown || r.startGuess > 0) {
		r.prefill = guess
	}
}
