package report

import (
	"fmt"
	"math"

	"waitscope/internal/human"
)

// pairFigure is a row of a comparison. of returns NaN for what is unknown.
type pairFigure struct {
	name, label string
	format      func(float64) string
	of          func(*side) (value float64, estimated bool)
}

var resultFigures = []pairFigure{
	{"requests", "Requests, refused ones too", wholeNumber, func(s *side) (float64, bool) { return float64(s.asked), false }},
	{"wait_mean_ms", "Wait, mean", human.Duration, func(s *side) (float64, bool) { return meanOf(s.waits), s.waitEstimated }},
	{"wait_p50_ms", "Wait, p50", human.Duration, waitAt(p50)},
	{"wait_p95_ms", "Wait, p95", human.Duration, waitAt(p95)},
	{"unserved_share", "Gave up, failed or refused", human.Percent, func(s *side) (float64, bool) {
		return float64(s.unserved) / float64(s.asked), false
	}},
	{"tpot_p50_ms", "Per output token, p50", human.Duration, func(s *side) (float64, bool) { return s.report.TPOT.figure(p50) }},
	{"e2e_p50_ms", "End to end, p50", human.Duration, func(s *side) (float64, bool) { return s.report.E2E.figure(p50) }},
	{"e2e_p95_ms", "End to end, p95", human.Duration, func(s *side) (float64, bool) { return s.report.E2E.figure(p95) }},
}

var loadFigures = []pairFigure{
	{"arrivals_in_5_s", "Arrivals within 5 s", oneDecimal, func(s *side) (float64, bool) { return s.load.crowds[0].mean(), false }},
	{"arrivals_in_60_s", "Arrivals within a minute", oneDecimal, func(s *side) (float64, bool) { return s.load.crowds[1].mean(), false }},
	{"input_tokens_mean", "Tokens in a prompt", wholeNumber, func(s *side) (float64, bool) { return s.load.input.mean(), false }},
	{"output_tokens_mean", "Tokens in a reply", wholeNumber, func(s *side) (float64, bool) { return s.load.output.mean(), s.load.outputEstimated }},
}

func waitAt(pick func(*Percentiles) float64) func(*side) (float64, bool) {
	return func(s *side) (float64, bool) {
		value, approximate := s.sortedWaits.percentiles().figure(pick)
		return value, approximate || s.waitEstimated
	}
}

func (t *Percentiles) figure(pick func(*Percentiles) float64) (value float64, approximate bool) {
	if t == nil {
		return math.NaN(), false
	}
	return pick(t), t.Approximate
}

func wholeNumber(value float64) string { return fmt.Sprintf("%.0f", value) }

func oneDecimal(value float64) string { return fmt.Sprintf("%.1f", value) }

func pairs(figures []pairFigure, before, after *side) []Pair {
	all := make([]Pair, len(figures))
	for i, f := range figures {
		pair := Pair{Name: f.name, label: f.label, format: f.format}
		read := func(s *side) *float64 {
			value, estimated := f.of(s)
			if math.IsNaN(value) {
				return nil
			}
			pair.Estimated = pair.Estimated || estimated
			return new(rounded(value))
		}
		pair.Before, pair.After = read(before), read(after)
		all[i] = pair
	}
	return all
}

func (p *Pair) known() bool { return p.Before != nil && p.After != nil }

func (p *Pair) cell(value *float64) string {
	return human.About(p.Estimated, optional(value, p.format))
}

func (p *Pair) fromTo() string { return "from " + p.cell(p.Before) + " to " + p.cell(p.After) }

// moved is 1 if it rose and -1 if it fell, by both the factor and the amount. Otherwise it is 0.
func (p *Pair) moved(factor, amount float64) int {
	switch {
	case !p.known() || math.Abs(*p.After-*p.Before) < amount:
		return 0
	case *p.After > *p.Before*factor:
		return 1
	case *p.Before > *p.After*factor:
		return -1
	}
	return 0
}

func (p *Pair) difference() string {
	switch {
	case !p.known() || *p.Before == 0:
		return ""
	case *p.After >= 2**p.Before:
		return fmt.Sprintf("x%.1f", *p.After / *p.Before)
	}
	return fmt.Sprintf("%+d%%", int(math.Round(100*(*p.After / *p.Before - 1))))
}
