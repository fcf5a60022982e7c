package report

import (
	"encoding/csv"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"waitscope/internal/explain/price"
)

var accountColumns = []string{
	teamLabel, "key", "model", "requests", "failed", "input_tokens", "cached_tokens", "output_tokens", "charged_tokens",
	"slot_seconds", "cost", "inexact", "requests_without_counts", "from", "to", "range_whole", "uncovered_seconds",
}

// WriteCSV writes a row for each key and model. Each says how whole its range is, since a file
// travels without the command's warnings.
func (a *Accounts) WriteCSV(w io.Writer, prices price.List) error {
	labels := a.otherLabels()
	heading := slices.Clone(accountColumns)
	for _, label := range labels {
		heading = append(heading, "label_"+label)
	}
	within := a.query.Range
	if now := time.Now(); within.To.IsZero() || within.To.After(now) {
		within.To = now
	}
	rows := [][]string{heading}
	for _, row := range a.rows {
		own := a.query.labelsOf(row.key)
		cells := slices.Concat(
			[]string{textCell(own[teamLabel]), textCell(row.key), textCell(row.model)},
			row.figures(row.priceIn(prices)),
			[]string{timeCell(within.From), timeCell(within.To), strconv.FormatBool(a.Whole()), decimal(a.uncoveredTime().Seconds(), 0)},
		)
		for _, label := range labels {
			cells = append(cells, textCell(own[label]))
		}
		rows = append(rows, cells)
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func (a *Accounts) otherLabels() []string {
	names := map[string]string{}
	for _, row := range a.rows {
		maps.Copy(names, a.query.labelsOf(row.key))
	}
	delete(names, teamLabel)
	return slices.Sorted(maps.Keys(names))
}

// Unpriced returns the models that were used and have no price.
func (a *Accounts) Unpriced(prices price.List) (models []string) {
	for _, row := range a.rows {
		if row.requests > row.failed && row.priceIn(prices) == nil {
			models = append(models, row.model)
		}
	}
	slices.Sort(models)
	return slices.Compact(models)
}

func (a *account) priceIn(prices price.List) *price.Price {
	if a.model == otherModels {
		return nil
	}
	return prices.Of(a.model)
}

// figures returns the cells from requests to requests_without_counts.
func (a *account) figures(p *price.Price) []string {
	cells := []string{number(a.requests), number(a.failed)}
	var inexact []string
	add := func(cell string, known, isInexact bool) {
		if known && isInexact {
			inexact = append(inexact, accountColumns[slices.Index(accountColumns, "requests")+len(cells)])
		}
		cells = append(cells, only(known, cell))
	}
	for _, tokens := range []tokenSum{a.input, a.cached, a.output, a.charged} {
		add(number(tokens.sum), !tokens.unknown(), tokens.inexact())
	}
	add(decimal(a.slot.Seconds(), 3), true, a.slotInexact)
	cost, known, costInexact := a.cost(p)
	add(decimal(cost, 8), known, costInexact)
	return append(cells, strings.Join(inexact, " "), number(a.uncounted))
}

// cost is known only if all that has a price is. Input that is not known to be cached costs the full price.
func (a *account) cost(p *price.Price) (cost float64, known, inexact bool) {
	if p == nil {
		return 0, false, false
	}
	known = true
	charge := func(tokens tokenSum, perMillion *float64) {
		if perMillion != nil && *perMillion > 0 {
			cost += float64(tokens.sum) * *perMillion / 1e6
			known, inexact = known && !tokens.unknown(), inexact || tokens.inexact()
		}
	}
	fresh := a.input
	if p.Cached != nil {
		fresh.sum -= a.cached.sum
		cost += float64(a.cached.sum) * *p.Cached / 1e6
		inexact = a.cached.inexact()
	}
	charge(fresh, p.Input)
	charge(a.output, p.Output)
	if p.SlotHour != nil {
		cost += a.slot.Hours() * *p.SlotHour
		inexact = inexact || a.slotInexact
	}
	return cost, known, inexact
}

func decimal(value float64, places int) string {
	scale := math.Pow10(places)
	return strconv.FormatFloat(math.Round(value*scale)/scale, 'f', -1, 64)
}

func timeCell(at time.Time) string { return only(!at.IsZero(), at.UTC().Format(time.RFC3339)) }
