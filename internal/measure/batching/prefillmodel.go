package batching

// prefillModel is a least-squares line from a prompt's tokens to its prefill, over recent requests.
type prefillModel struct{ weight, x, y, xx, xy float64 }

func (m *prefillModel) add(tokens, seconds float64) {
	const keep = 0.98
	*m = prefillModel{
		m.weight*keep + 1, m.x*keep + tokens, m.y*keep + seconds, m.xx*keep + tokens*tokens, m.xy*keep + tokens*seconds,
	}
}

// predict returns the same rough guess for every prompt until it has learned something.
func (m *prefillModel) predict(tokens float64) (seconds float64, learned bool) {
	if m.weight == 0 {
		return 0.05, false
	}
	meanX, meanY := m.x/m.weight, m.y/m.weight
	spread := m.xx/m.weight - meanX*meanX
	if tokens == 0 || spread < 1 {
		return meanY, true
	}
	slope := min(max(0, (m.xy/m.weight-meanX*meanY)/spread), meanY/meanX) // neither falling nor below zero
	return meanY + slope*(tokens-meanX), true
}
