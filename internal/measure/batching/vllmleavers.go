package batching

// stepWait is how long after a client has left the step under way is given to end.
const stepWait = 1.0

// vllmLearnFromGauges finds the requests in mid-prefill: those that run beyond the ones with output.
func (e *Estimator) vllmLearnFromGauges(w window, stepEnded bool) {
	inPrefill := w.after.Running
	for _, r := range e.requests {
		if r.nextStep == nil && r.left() && stepEnded {
			r.nextStep = e.stepAfter(r.End)
		}
		if r.counted[startHistogram] == notYet && r.Sent < w.after.Asked && r.end() > w.after.Asked {
			r.unqueued, r.previousStepEnd = w.after.Waiting == 0, e.lastStep().end
			if stepEnded { // a prompt in mid-prefill would have been finished first
				r.start = bounds{}
			}
		}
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

// vllmStartOfLeaver is for a request that vLLM never finished, and so left out of its prefill times.
func (e *Estimator) vllmStartOfLeaver(r *request) (bounds, bool) {
	guess, learned := e.prefills.predict(r.PromptTokens)
	switch {
	case r.firstToken.known():
		r.prefill, _ = e.prefillGuess(r)
		if learned {
			r.prefill.high = min(r.prefill.high, 3*max(guess, r.prefill.best))
		}
		return r.firstToken.minus(r.prefill), learned
	case r.FirstToken > 0:
		return bounds{}, false
	case r.start.known():
		return r.start, true
	}
	// It may have been in the step under way when it left, which no reading shows.
	start := between(r.End-guess-longestTransit/2, r.End).near(r.End)
	if began, ok := e.stepUnderWay(r); ok {
		start = bounds{min(start.low, began-sameStep), began, r.End}
	}
	return start, !r.mayHaveStarted
}

// stepUnderWay returns the start of a step that a request was probably in when its client left.
func (e *Estimator) stepUnderWay(r *request) (start float64, ok bool) {
	if r.nextStep != nil && e.startOfStep(r.nextStep) < r.End {
		shared := *r.nextStep
		shared.tokens += r.PromptTokens
		start = e.startOfStep(&shared)
		return start, start > r.Sent && shared.lastSent > r.Sent-atOnce // nobody is served ahead of it
	}
	return max(r.Sent+usualTransit, r.previousStepEnd), r.unqueued
}
