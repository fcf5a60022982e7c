package batching

import (
	"cmp"
	"math"
	"slices"
)

// The requests that have their first tokens together shared a step. They also started together, but for
// one whose prompt was split over several steps.

const (
	sameStep = 0.025 // the spread of one step's first tokens
	maxSteps = 10_000
)

// step is one of the server's steps that made first tokens.
type step struct {
	end, previousEnd float64
	tokens           float64 // in its prompts
	previousTokens   float64
	lastSent         float64 // of its requests
	start            float64 // once one of them has shown it
}

// firstTokenSeen is when the first token reached the proxy, or would have.
func (r *request) firstTokenSeen() float64 {
	return cmp.Or(r.FirstToken, r.firstToken.best+transit.best)
}

func (e *Estimator) lastStep() *step { return e.steps[len(e.steps)-1] }

// stepAfter returns the first step to end after a moment, or nil.
func (e *Estimator) stepAfter(moment float64) *step {
	at, _ := slices.BinarySearchFunc(e.steps, moment, func(s *step, moment float64) int { return cmp.Compare(s.end, moment) })
	if at == len(e.steps) {
		return nil
	}
	return e.steps[at]
}

// joinSteps sorts the requests that have just had their first tokens into steps.
func (e *Estimator) joinSteps(counted []candidate) {
	slices.SortFunc(counted, func(a, b candidate) int { return cmp.Compare(a.firstTokenSeen(), b.firstTokenSeen()) })
	for _, c := range counted {
		if last := e.lastStep(); c.firstTokenSeen()-last.end > sameStep {
			next := &step{end: c.firstTokenSeen(), previousEnd: last.end, previousTokens: last.tokens}
			e.steps = append(e.steps[max(0, len(e.steps)+1-maxSteps):], next)
		}
		s := e.lastStep()
		s.tokens, s.lastSent = s.tokens+c.PromptTokens, max(s.lastSent, c.Sent)
	}
}

// stepOf makes one up for a first token that fits none.
func (e *Estimator) stepOf(r *request) *step {
	at := r.firstTokenSeen()
	if s := e.stepAfter(at - sameStep); s != nil && s.end < at+sameStep {
		return s
	}
	return &step{end: at, tokens: r.PromptTokens}
}

// work is the tokens that are computed between a step's start and its end. SGLang plans a step, and so
// starts its requests, while the one before it runs.
func (e *Estimator) work(s *step) float64 {
	if length, _ := e.prefills.predict(s.tokens); e.kind == SGLang && s.end-s.previousEnd < length {
		return s.tokens + s.previousTokens
	}
	return s.tokens
}

// startOfStep guesses, unless a request has shown it. Steps with prompts often follow each other at once.
func (e *Estimator) startOfStep(s *step) float64 {
	if s.start > 0 {
		return s.start
	}
	length, _ := e.prefills.predict(e.work(s))
	if e.kind == VLLM && math.Abs(s.end-s.previousEnd-length) < length/3 {
		return s.previousEnd
	}
	return s.end - length
}

// prefillGuess also reports whether another request of the step has shown its start.
func (e *Estimator) prefillGuess(r *request) (guess bounds, shown bool) {
	s := e.stepOf(r)
	guess = between(0, r.firstToken.high-r.Sent)
	if e.kind == SGLang && r.start.known() {
		guess = r.firstToken.minus(r.start).within(0, guess.high)
	}
	if r.startGuess > 0 {
		return guess.near(s.end - r.startGuess), false
	}
	return guess.near(s.end - e.startOfStep(s)), s.start > 0
}

// learnPrefills shares a window's growth in prefill time among the requests that it counted.
func (e *Estimator) learnPrefills(counted []candidate, w window) {
	prefills, shown := make([]bounds, len(counted)), make([]bool, len(counted))
	for i, c := range counted {
		prefills[i], shown[i] = e.prefillGuess(c.request)
	}
	sharePrefills(prefills, shown, w.after.Prefill.since(w.before.Prefill).Seconds)
	for i, c := range counted {
		s := e.stepOf(c.request)
		c.prefill = prefills[i]
		e.prefills.add(e.work(s), c.prefill.best)
		if e.kind == SGLang || c.prefill.error() < sameStep { // the latest start counts, since a split prompt began earlier
			s.start = max(s.start, s.end-c.prefill.best)
		}
	}
}

// sharePrefills scales the guesses first, since a prefill's error grows with its length.
func sharePrefills(prefills []bounds, shown []bool, total float64) {
	for range 3 {
		guessed, rest := 0.0, total
		for i, prefill := range prefills {
			if shown[i] {
				rest -= prefill.best
			} else {
				guessed += prefill.best
			}
		}
		for i, prefill := range prefills {
			if !shown[i] {
				prefills[i] = prefill.near(prefill.best * rest / max(guessed, 1e-9))
			}
		}
	}
	share(prefills, total)
}
