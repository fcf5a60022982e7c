package report

import (
	"fmt"
	"slices"

	"waitscope/internal/store/history"
)

const maxChanges = 100

// Change is a restart, or a change in a set-up.
type Change struct {
	history.Change
	Text string `json:"text"` // holds names, so show it as text
}

// latestChanges describes as many as a report lists.
func latestChanges(changes []history.Change) []Change {
	listed := []Change{}
	for _, change := range changes[max(0, len(changes)-maxChanges):] {
		listed = append(listed, Change{change, change.Describe()})
	}
	return listed
}

func writeChanges(p *page, changes []Change, all int) {
	if all == 0 {
		return
	}
	p.heading("Changes%s", only(all > len(changes), fmt.Sprintf(": the latest %d of %d", len(changes), all)))
	severalProxies := slices.ContainsFunc(changes, func(c Change) bool { return c.Instance != changes[0].Instance })
	for _, c := range changes {
		p.paragraph(fmt.Sprintf("#%d ", c.ID), Moment(c.Time)+only(severalProxies, ", at "+name(c.Instance))+": "+c.Text)
	}
}

func (r *Report) writeChanges(p *page) {
	writeChanges(p, r.Changes, r.ChangeCount)
	for _, c := range slices.Backward(r.Changes) {
		if c.Matters() {
			p.paragraph("", fmt.Sprintf("`waitscope report --compare %d` says whether #%d helped.", c.ID, c.ID))
			return
		}
	}
}
