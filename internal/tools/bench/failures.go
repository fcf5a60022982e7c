package bench

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"waitscope/internal/human"
)

// Timings cover only the requests that ended well, so the level at which the slow ones time out looks
// the fastest. Wherever timings are shown, the failures are shown beside them.

func hasFailures(l Level) bool { return l.Failed > 0 }

func (l *Level) failedShare() string { return fmt.Sprintf("%d of %d failed", l.Failed, l.OK+l.Failed) }

func failedAfter(l Level) *float64 {
	if l.FailedAfter == nil {
		return nil
	}
	return &l.FailedAfter.P50
}

// failureWarnings has a sentence for each level with failures.
func (r *Result) failureWarnings() []string {
	var warnings []string
	for _, l := range r.Levels {
		if !hasFailures(l) {
			continue
		}
		text := fmt.Sprintf("At %s, %s (%s)", l.Load, l.failedShare(), strings.Join(slices.Sorted(maps.Keys(l.Failures)), ", "))
		if after := failedAfter(l); after != nil {
			text += ", typically after " + human.Duration(*after)
		}
		if l.OK > 0 {
			text += fmt.Sprintf(". Its times cover only the other %d", l.OK)
		}
		warnings = append(warnings, text+".")
	}
	return warnings
}

// markFailures shades the levels with failures in a plot against the levels, and gives each its share.
func (p *plot) markFailures(levels []Level, x axis) {
	const widthOfWords = 90
	for i, level := range levels {
		if !hasFailures(level) {
			continue
		}
		left, width := x.at(float64(i)), x.at(1)-x.at(0)
		text := level.failedShare()
		if width < widthOfWords {
			text = fmt.Sprintf("%d/%d", level.Failed, level.OK+level.Failed)
		}
		p.Boxes = append(p.Boxes, box{"band", level.failedShare(), left, plotTop, width, plotBottom - plotTop})
		p.Alarms = append(p.Alarms, label{"middle", text, left + width/2, plotTop - 2})
		p.Note = "Shaded levels had failures. The clients' figures there cover only the requests that ended well."
	}
}
