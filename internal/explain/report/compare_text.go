package report

import (
	"io"
	"slices"

	"waitscope/internal/human"
)

// WriteText writes the comparison for a terminal, with times in the local zone.
func (c *Comparison) WriteText(w io.Writer) error {
	p := newPage(w, "  ")
	c.writeVerdict(p)
	c.writeFigures(p)
	return p.flush()
}

func (c *Comparison) writeVerdict(p *page) {
	p.line("Before: from %s", c.Before.rangeWords())
	p.line("After: from %s", c.After.rangeWords())
	c.After.writeChoice(p)
	p.heading("Did it work?")
	p.paragraph("", c.Text)
	writeChanges(p, c.Changes, c.ChangeCount)
}

func (c *Comparison) writeFigures(p *page) {
	writePairs(p, "Results (a wait lasts until the first output, or until its client leaves)", c.Results)
	writePairs(p, "Load, as the mean over all keys' requests", c.Load)
	c.writeKeys(p)
	writeNotes(p, c.Notes)
	for i, side := range []*Report{c.Before, c.After} {
		if len(side.Findings) > 0 {
			p.heading("Findings %s", []string{"before", "after"}[i])
		}
		for _, finding := range side.Findings {
			p.paragraph("- ", finding.Text)
		}
	}
}

func writePairs(p *page, title string, rows []Pair) {
	p.heading("%s", title)
	p.head("", "BEFORE", "AFTER", "CHANGE")
	for _, pair := range rows {
		p.row(pair.label, pair.cell(pair.Before), pair.cell(pair.After), pair.difference())
	}
}

// writeKeys shows who gained and who lost, as with a gate that makes one key wait for the others.
func (c *Comparison) writeKeys(p *page) {
	var names []string
	sides := map[string]*[2]Usage{}
	for i, rows := range [][]Usage{c.Before.Keys, c.After.Keys} {
		for _, row := range slices.DeleteFunc(slices.Clone(rows), func(u Usage) bool { return u.Rest || u.Name == "" }) {
			if sides[row.Name] == nil {
				names = append(names, row.Name)
			}
			entry(sides, row.Name)[i] = row
		}
	}
	if len(names) < 2 {
		return
	}
	p.heading("By key, before and after")
	p.head("KEY", "REQUESTS", "TTFT P50", "TTFT P95", "GAVE UP, FAILED OR REFUSED")
	for _, key := range names {
		both := func(cell func(Usage) string) string {
			return optionalSide(sides[key][0], cell) + " to " + optionalSide(sides[key][1], cell)
		}
		p.row(name(key), both(func(u Usage) string { return number(u.Requests) }),
			both(func(u Usage) string { return u.TTFT.cell(p50) }), both(func(u Usage) string { return u.TTFT.cell(p95) }),
			both(func(u Usage) string { return number(u.Abandoned + u.Errors + u.Refused) }))
	}
}

func optionalSide(u Usage, cell func(Usage) string) string {
	if u.Name == "" {
		return human.Absent
	}
	return cell(u)
}
