package bench

import (
	_ "embed"
	"html/template"
	"io"
)

//go:embed page.html
var pageSource string

// WriteHTML writes one page that needs no script and no other file.
func (r *Result) WriteHTML(w io.Writer) error {
	page, err := template.New("page").Parse(pageSource)
	if err != nil {
		return err
	}
	var timelines []plot
	for _, level := range r.Levels {
		if level.first != nil {
			timelines = append(timelines, timelinePlot(level.Load, level.first))
		}
	}
	return page.Execute(w, map[string]any{
		"Result": r, "Facts": r.knownFacts(), "Conclusions": r.conclusions(),
		"Plots": r.plots(), "Timelines": timelines, "Tables": r.tables(),
	})
}
