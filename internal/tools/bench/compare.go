package bench

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// MinRounds is the fewest rounds from which noise can be judged.
	MinRounds = 3
	// ComparisonRounds is the default for a run that is saved or compared.
	ComparisonRounds = 7

	// falseAlarmRisk is for the whole comparison, and is shared out among its figures.
	falseAlarmRisk = 0.05
	// resolutionMs is the smallest change of a time that counts, whatever its ratio.
	resolutionMs = 2
)

// Verdict is what a comparison makes of one figure.
type Verdict string

// The verdicts.
const (
	Worse   Verdict = "worse"
	Better  Verdict = "better"
	Same    Verdict = "same"    // within the tolerance
	Unclear Verdict = "unclear" // beyond the tolerance, but noise could explain that
	// NotComparable is a change against that in the share of failures. Figures cover only the requests
	// that ended well, so they improve when the slow ones fail.
	NotComparable Verdict = "not comparable"
)

// Comparison is a run against a baseline.
type Comparison struct {
	BaselineTime time.Time `json:"baseline_time"`
	Tolerance    float64   `json:"tolerance_percent"`
	Differences  []string  `json:"setup_differences,omitempty"`
	Changes      []Change  `json:"changes"`
	Regression   bool      `json:"regression"`
}

// Change is one figure of one level, then and now.
type Change struct {
	Load
	Figure  string   `json:"figure"`
	Before  float64  `json:"before"`
	After   float64  `json:"after"`
	Percent *float64 `json:"percent,omitempty"`
	// Range is where the true change lies, in percent, going by the spread between rounds.
	Range   *[2]float64 `json:"range_percent,omitempty"`
	Verdict Verdict     `json:"verdict"`
}

// figure is something that each round measures.
type figure struct {
	name, label string
	isTime      bool // otherwise more is better
	read        func(Round) *float64
}

var figures = []figure{
	{"ttft_p50_ms", "TTFT p50", true, func(r Round) *float64 { return r.TTFTP50 }},
	{"ttft_p95_ms", "TTFT p95", true, func(r Round) *float64 { return r.TTFTP95 }},
	{replyFigure, "reply p50", true, func(r Round) *float64 { return r.ReplyP50 }},
	{"tokens_per_second", "tokens/s", false, func(r Round) *float64 { return r.TokensPerSecond }},
}

const (
	replyFigure  = "reply_p50_ms"
	failedFigure = "failed_percent"
)

// Comparable says, before a run, whether it would have any level in common with the baseline.
func (w *Workload) Comparable(baseline *Result) error {
	var levels []Level
	for _, load := range w.loads() {
		levels = append(levels, Level{Load: load})
	}
	if len(pair(baseline.Levels, levels)) == 0 {
		return errors.New("this run has no level in common with the baseline, which has " + baseline.Setup.loads())
	}
	return nil
}

// Compare judges a run against a baseline. Requests of one round share a queue and a moment, so
// only whole rounds count as evidence. Rounds cannot show the drift between runs, which tolerance
// (a percentage) allows for: a figure is worse only if it is surely worse by more than that.
func Compare(baseline, run *Result, tolerance float64) *Comparison {
	c := &Comparison{BaselineTime: baseline.Time, Tolerance: tolerance, Differences: differences(baseline.Setup, run.Setup)}
	pairs := pair(baseline.Levels, run.Levels)
	risk := falseAlarmRisk / float64(len(pairs)*len(figures))
	for _, levels := range pairs {
		before, after := levels[0], levels[1]
		failures := compareFailures(before, after)
		for _, f := range figures {
			if then, now := f.logs(before), f.logs(after); len(then) > 0 && len(now) > 0 {
				change := f.compare(then, now, math.Log1p(tolerance/100), risk)
				change.Load = after.Load
				if opposed(change.Verdict, failures.Verdict) {
					change.Verdict = NotComparable
				}
				c.Changes = append(c.Changes, change)
			}
		}
		if before.Failed+after.Failed > 0 {
			c.Changes = append(c.Changes, failures)
		}
	}
	c.Regression = slices.ContainsFunc(c.Changes, func(change Change) bool { return change.Verdict == Worse })
	return c
}

func opposed(a, b Verdict) bool { return a == Better && b == Worse || a == Worse && b == Better }

// pair matches levels by their load. Two lone levels are a pair whatever their loads.
func pair(before, after []Level) [][2]Level {
	if len(before) == 1 && len(after) == 1 {
		return [][2]Level{{before[0], after[0]}}
	}
	var pairs [][2]Level
	for _, now := range after {
		if i := slices.IndexFunc(before, func(then Level) bool { return then.Load == now.Load }); i >= 0 {
			pairs = append(pairs, [2]Level{before[i], now})
		}
	}
	return pairs
}

// logs gives each round's figure as a logarithm, since noise and slow-downs are both ratios.
func (f figure) logs(level Level) []float64 {
	var logs []float64
	for _, round := range level.Rounds {
		if value := valueOf(f.read(round)); value > 0 {
			logs = append(logs, math.Log(value))
		}
	}
	return logs
}

func (f figure) compare(then, now []float64, tolerance, risk float64) Change {
	before, after := trim(then), trim(now)
	shift, noise := after.mean-before.mean, math.Inf(1)
	percent := func(logRatio float64) float64 { return 100 * math.Expm1(min(logRatio, 20)) }
	change := Change{Figure: f.name, Before: math.Exp(before.mean), After: math.Exp(after.mean), Percent: new(percent(shift))}
	if min(len(then), len(now)) >= MinRounds {
		noise = margin(before, after, risk)
		change.Range = &[2]float64{percent(shift - noise), percent(shift + noise)}
	}
	switch {
	case math.Abs(shift) <= tolerance, f.isTime && math.Abs(change.After-change.Before) < resolutionMs:
		change.Verdict = Same
	case math.Abs(shift)-noise <= tolerance:
		change.Verdict = Unclear
	case f.isTime == (shift > 0):
		change.Verdict = Worse
	default:
		change.Verdict = Better
	}
	return change
}

// compareFailures allows three standard deviations of the lower share, so that any failure is a
// regression from none.
func compareFailures(before, after Level) Change {
	n, m := float64(before.OK+before.Failed), float64(after.OK+after.Failed)
	then, now := float64(before.Failed)/n, float64(after.Failed)/m
	change := Change{Load: after.Load, Figure: failedFigure, Before: 100 * then, After: 100 * now, Verdict: Same}
	lower := min(then, now)
	switch noise := 3 * math.Sqrt(lower*(1-lower)*(1/n+1/m)); {
	case now-then > noise, after.OK == 0 && before.OK > 0:
		change.Verdict = Worse
	case then-now > noise:
		change.Verdict = Better
	}
	return change
}

func differences(before, after Setup) []string {
	var found []string
	now := after.facts()
	for i, then := range before.facts() {
		if then.Value != now[i].Value {
			found = append(found, fmt.Sprintf("%s was %s, and is now %s", then.Name, then.Value, now[i].Value))
		}
	}
	return found
}
