package scrape

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// ledger is what a target remembers from one scrape to the next.
type ledger struct {
	pages map[string]*account // by a router's model; a plain server's is ""
	whole Figures             // a router's totals, which must not fall when it unloads a model
}

type account struct {
	starts  starts
	figures Figures // of the page before
}

// enter stamps the start times of one scrape's pages, and joins them into one reading.
func (l *ledger) enter(of *kind, pages map[string]reading) (result reading, restarted bool) {
	if result, plain := pages[""]; plain {
		return result, l.stamp("", &result)
	}
	result = reading{at: time.Now(), kind: of, byModel: map[string]Figures{}}
	var families [][]Family
	for _, model := range slices.Sorted(maps.Keys(pages)) {
		one := pages[model]
		if one.err != nil {
			result.err = cmp.Or(result.err, one.err)
			continue
		}
		l.stamp(model, &one)
		l.carry(l.pages[model], one)
		result.figures.addGauges(one.figures)
		result.byModel[model], result.cut = one.figures, result.cut || one.cut
		families = append(families, one.families)
	}
	if result.err != nil {
		result.figures = Figures{} // a sum over some of the models would be too low
	}
	result.figures.InputTokens, result.figures.OutputTokens = l.whole.InputTokens, l.whole.OutputTokens
	result.families = merge(families)
	if len(l.pages) > 4*maxModels {
		maps.DeleteFunc(l.pages, func(model string, _ *account) bool { return pages[model].kind == nil })
	}
	return result, false
}

func (l *ledger) stamp(model string, page *reading) (restarted bool) {
	if page.err != nil {
		return false
	}
	if l.pages == nil {
		l.pages = map[string]*account{}
	}
	if l.pages[model] == nil {
		l.pages[model] = &account{}
	}
	return l.pages[model].starts.stamp(cumulatives(page.families, &page.figures), page.marker, page.at)
}

// carry adds what a model's totals have gained to the router's.
func (l *ledger) carry(model *account, page reading) {
	before, after := model.figures.totals(), page.figures.totals()
	for i, whole := range l.whole.totals() {
		was, is := *before[i], *after[i]
		if is == nil {
			continue
		}
		sum := *cmp.Or(*whole, &Total{Start: page.at})
		if was != nil && was.Start.Equal(is.Start) {
			sum.Value += is.Value - was.Value
		} else {
			sum.Value += is.Value
		}
		*whole = &sum
	}
	model.figures = page.figures
}

// hasMarker reports whether the next page will say if the server has restarted.
func (l *ledger) hasMarker() bool { return l.pages[""] != nil && l.pages[""].starts.marker != "" }

func (l *ledger) forget() {
	l.whole = Figures{}
	for _, page := range l.pages {
		page.starts.forget()
	}
}
