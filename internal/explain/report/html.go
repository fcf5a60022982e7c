package report

import (
	"context"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"

	"waitscope/internal/human"
	"waitscope/internal/store/history"
)

//go:embed page.html
var htmlSource string

// WriteHTML writes one page that needs no script and no other file. It reads the store for the chart.
func (r *Report) WriteHTML(ctx context.Context, w io.Writer, store *history.Store, query Query) error {
	charts, err := chartsOf(ctx, store, query, map[*Report]string{r: "Each request's wait"}, r)
	if err != nil {
		return err
	}
	doc := newDocument()
	p := &page{doc}
	r.writeSummary(p)
	r.writeFindings(p)
	r.writeChanges(p)
	doc.Sections = append(doc.Sections, charts...)
	r.writeFigures(p)
	writeNotes(p, r.Notes)
	return doc.write(w, r.rangeWords())
}

// WriteHTML is like the Report's, with a chart of each side on one scale.
func (c *Comparison) WriteHTML(ctx context.Context, w io.Writer, store *history.Store, query Query) error {
	charts, err := chartsOf(ctx, store, query, map[*Report]string{c.Before: "Waits before", c.After: "Waits after"}, c.Before, c.After)
	if err != nil {
		return err
	}
	doc := newDocument()
	p := &page{doc}
	c.writeVerdict(p)
	doc.Sections = append(doc.Sections, charts...)
	c.writeFigures(p)
	return doc.write(w, "before and after "+zonedMoment(c.After.From))
}

// document is the layout of a page of HTML. The template escapes its texts.
type document struct {
	Title    string
	Sections []*section // the first has no heading
}

type section struct {
	Heading string
	Chart   *chart
	Parts   []*part
}

// part is a paragraph, or else a table.
type part struct {
	Lead     string
	Indented bool
	Pieces   []string // text and commands in turn
	Head     []string
	Rows     []tableRow
}

type tableRow struct {
	Cells []string
	Bar   string // its width in percent
}

func newDocument() *document { return &document{Sections: []*section{{}}} }

func (d *document) add(p *part) *part {
	last := d.Sections[len(d.Sections)-1]
	last.Parts = append(last.Parts, p)
	return p
}

func (d *document) heading(format string, args ...any) {
	d.Sections = append(d.Sections, &section{Heading: human.Plain(fmt.Sprintf(format, args...))})
}

func (d *document) line(format string, args ...any) { d.paragraph("", fmt.Sprintf(format, args...)) }

func (d *document) paragraph(lead, text string) {
	pieces := strings.Split(human.Plain(text), "`")
	if len(pieces)%2 == 0 { // the backtick is in a name
		pieces = []string{human.Plain(text)}
	}
	d.add(&part{Lead: strings.Replace(strings.TrimSpace(lead), "-", "•", 1), Indented: lead != "", Pieces: pieces})
}

func (d *document) head(cells ...string) { d.add(&part{Head: cells}) }

func (d *document) row(cells ...string) { d.addRow(tableRow{Cells: cells}) }

func (d *document) barRow(share float64, cells ...string) {
	d.addRow(tableRow{Cells: cells, Bar: oneDecimal(100 * max(0, min(share, 1)))})
}

func (d *document) addRow(row tableRow) {
	for i, cell := range row.Cells {
		row.Cells[i] = human.Plain(cell)
	}
	parts := d.Sections[len(d.Sections)-1].Parts
	if len(parts) == 0 || parts[len(parts)-1].Pieces != nil {
		parts = []*part{d.add(&part{})}
	}
	table := parts[len(parts)-1]
	table.Rows = append(table.Rows, row)
}

func (d *document) flush() error { return nil }

func (d *document) write(w io.Writer, title string) error {
	page, err := template.New("page").Funcs(template.FuncMap{"odd": func(i int) bool { return i%2 == 1 }}).Parse(htmlSource)
	if err != nil {
		return err
	}
	d.Title = title
	return page.Execute(w, d)
}
