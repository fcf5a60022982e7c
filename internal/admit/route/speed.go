package route

import (
	"math"
	"time"
)

const (
	// memory is the weight that the samples so far keep at each new one: about the last 50 count.
	memory = 0.98
	// staleHalfLife is how fast a speed is forgotten while its server gets no request. Otherwise one
	// bad spell would keep a server idle for good.
	staleHalfLife = 5 * time.Minute
	// shortest stands for a time of zero wherever one is divided by.
	shortest = 1e-9
)

// pace is what a server is expected to take for a model.
type pace struct {
	perToken     float64 // of a prompt that is not cached
	sharing      float64 // the part of other prompts' prefill that a new one waits for, 0 to 1
	prefill      float64 // of a usual request
	decode       float64 // from the first output to the end
	decodeSpread float64 // its standard deviation
	load         float64
}

// stay is how long the usual request holds its slot.
func (p pace) stay() float64 { return max(shortest, p.prefill+p.decode) }

// firstGuess stands until some server has answered for the model.
var firstGuess = pace{perToken: 0.001, sharing: 1, prefill: 1, decode: 2, decodeSpread: 2, load: 10}

// mean is a weighted mean of the latest samples.
type mean struct{ sum, weight float64 }

func (m *mean) add(sample, keep float64) { m.sum, m.weight = m.sum*keep+sample, m.weight*keep+1 }

// value is NaN without a sample.
func (m *mean) value() float64 { return m.sum / m.weight }

// speed is what one server has taken for one model.
type speed struct {
	fit                                  prefillFit
	prefill, decode, decodeSquared, load mean
	updated                              time.Time
	failures                             failures
}

func (s *speed) freshness(now time.Time) float64 {
	return math.Exp2(-max(0, now.Sub(s.updated).Seconds()) / staleHalfLife.Seconds())
}

func (s *speed) learn(r *run, result Result, now time.Time) {
	freshness := s.freshness(now)
	s.updated, s.failures = now, failures{}
	load := max(0, result.Load.V.Seconds())
	if !r.loadEnds.IsZero() {
		if !result.Load.OK {
			return // its other times hide the load
		}
		s.load.add(load, 0.5) // loads are rare
	}
	stay := max(0, now.Sub(r.began).Seconds()-load)
	prefill, decode := max(0, result.Prefill.V.Seconds()), max(0, result.Decode.V.Seconds())
	switch {
	case result.Prefill.OK:
		s.fit.add(r.uncached, r.ahead, prefill, freshness)
	case !result.Decode.OK && result.Output.V == 0: // such as an embedding, which is all prefill
		prefill = stay
		s.fit.add(r.uncached, r.ahead, prefill, freshness)
	}
	if !result.Decode.OK {
		decode = max(0, stay-prefill)
	}
	keep := memory * freshness
	s.prefill.add(prefill, keep)
	s.decode.add(decode, keep)
	s.decodeSquared.add(decode*decode, keep)
}

// pace has NaN for what was never seen.
func (s *speed) pace() pace {
	if s == nil {
		s = new(speed)
	}
	p := pace{prefill: s.prefill.value(), decode: s.decode.value(), load: s.load.value()}
	p.perToken, p.sharing = s.fit.solve()
	p.decodeSpread = math.Sqrt(max(0, s.decodeSquared.value()-p.decode*p.decode))
	return p
}

// prefillFit fits time = perToken × (own tokens + sharing × tokens ahead) by least squares. Its
// fields are the fading sums of the products of those three.
type prefillFit struct{ ownOwn, ownAhead, aheadAhead, ownTime, aheadTime float64 }

func (f *prefillFit) add(own, ahead, seconds, freshness float64) {
	own, seconds = max(1, own), max(shortest, seconds)
	// A short prompt's time is mostly overhead, so it displaces little of what long ones have shown.
	fades := min(1-memory, max((1-memory)/10, own*own/f.ownOwn))
	keep := (1 - fades) * freshness
	*f = prefillFit{
		f.ownOwn*keep + own*own, f.ownAhead*keep + own*ahead, f.aheadAhead*keep + ahead*ahead,
		f.ownTime*keep + own*seconds, f.aheadTime*keep + ahead*seconds,
	}
}

func (f *prefillFit) solve() (perToken, sharing float64) {
	sharing = firstGuess.sharing
	own, ahead := f.ownTime*f.aheadAhead-f.aheadTime*f.ownAhead, f.aheadTime*f.ownOwn-f.ownTime*f.ownAhead
	if own > 0.01*f.ownTime*f.aheadAhead { // otherwise the samples cannot tell the two apart
		sharing = min(1, max(0, ahead/own))
	}
	return (f.ownTime + sharing*f.aheadTime) / (f.ownOwn + 2*sharing*f.ownAhead + sharing*sharing*f.aheadAhead), sharing
}

// or fills in what is unknown.
func (p pace) or(other pace) pace {
	return p.combine(other, func(own, other float64) float64 {
		if math.IsNaN(own) {
			return other
		}
		return own
	})
}

// best takes the lower of each figure that both know.
func (p pace) best(other pace) pace {
	return p.or(other).combine(other.or(p), math.Min)
}

// fadeTo keeps the given share of the difference from other.
func (p pace) fadeTo(other pace, keep float64) pace {
	return p.combine(other, func(own, other float64) float64 { return other + keep*(own-other) })
}

func (p pace) combine(q pace, f func(a, b float64) float64) pace {
	return pace{
		f(p.perToken, q.perToken), f(p.sharing, q.sharing), f(p.prefill, q.prefill),
		f(p.decode, q.decode), f(p.decodeSpread, q.decodeSpread), f(p.load, q.load),
	}
}
