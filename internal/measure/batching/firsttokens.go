package batching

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

// anyFirstToken is what the proxy alone can say of the first token.
func (r *request) anyFirstToken() bounds {
	if r.FirstToken > 0 {
		return exactly(r.FirstToken).minus(transit)
	}
	return between(r.Sent, r.End)
}
