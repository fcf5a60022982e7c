package report

import (
	"fmt"
	"strings"
	"time"

	"waitscope/internal/human"
	"waitscope/internal/store/history"
)

const maxGapsNamed = 3

// gaps is what the history lacks of a range.
type gaps struct {
	uncovered []history.Range
	deleted   *history.Deletion
	losses    history.Losses
}

func readGaps(view *history.View, within history.Range) (g gaps, err error) {
	if g.losses, err = view.Losses(within.Interval()); err != nil {
		return g, err
	}
	if g.deleted, err = view.Deleted(within.Interval()); err != nil {
		return g, err
	}
	g.uncovered, err = view.Uncovered(within)
	return g, err
}

// Whole reports whether the history has all of the range, refusals aside.
func (g *gaps) Whole() bool {
	return len(g.uncovered) == 0 && g.deleted == nil && g.losses.Dropped == 0
}

func (g *gaps) uncoveredTime() (sum time.Duration) {
	for _, gap := range g.uncovered {
		sum += gap.To.Sub(gap.From)
	}
	return sum
}

// Lacks says in sentences what the history lacks.
func (g *gaps) Lacks() (notes []string) {
	if len(g.uncovered) > 0 {
		notes = append(notes, fmt.Sprintf("The history does not cover %s: no proxy is known to have been recording, "+
			"or what it recorded has been deleted.", g.uncoveredWords()))
	}
	if g.deleted != nil {
		notes = append(notes, fmt.Sprintf("Requests up to %s were deleted to stay within `%s`. Raise that to keep more from now on.",
			zonedMoment(g.deleted.Through), g.deleted.Setting))
	}
	if g.losses.Dropped > 0 {
		notes = append(notes, "The history could not be written for a time, and lacks "+human.Count(g.losses.Dropped, "request")+".")
	}
	if g.losses.Skipped > 0 {
		notes = append(notes, fmt.Sprintf("%d more refusals came too fast to be stored, and are not counted here.", g.losses.Skipped))
	}
	return notes
}

func (g *gaps) uncoveredWords() string {
	var parts []string
	for _, gap := range g.uncovered[:min(len(g.uncovered), maxGapsNamed)] {
		parts = append(parts, Moment(gap.From)+" to "+zonedMoment(gap.To))
	}
	if more := len(g.uncovered) - maxGapsNamed; more > 0 {
		parts = append(parts, human.Count(more, "later gap"))
	}
	return strings.Join(parts, ", nor ")
}

func zonedMoment(t time.Time) string { return Moment(t) + " " + t.Local().Format("MST") }
