package report

import (
	"cmp"
	"slices"

	"waitscope/internal/store/history"
)

// countSharedOutagesOnce takes out what several proxies saw of one server. Only a name says that
// their server is the same.
func (g *gauges) countSharedOutagesOnce() {
	for name, views := range g.troubled {
		if name == "" {
			continue
		}
		var down []history.Interval
		var restarts []int64 // those of the views so far, in order
		for _, view := range views {
			down = append(down, view.down...)
			for _, at := range view.restarts {
				if i, _ := slices.BinarySearch(restarts, at-outageNotice); i < len(restarts) && restarts[i] <= at+outageNotice {
					g.restarts--
				}
			}
			restarts = append(restarts, view.restarts...)
			slices.Sort(restarts)
		}
		slices.SortFunc(down, func(a, b history.Interval) int { return cmp.Compare(a.Start, b.Start) })
		var countedTo int64
		for _, one := range down {
			if one.Start < countedTo {
				g.downTime -= history.Interval{Start: one.Start, End: min(one.End, countedTo)}.Length()
			}
			countedTo = max(countedTo, one.End)
		}
	}
}
