package bench

import (
	_ "embed"
	"html/template"
	"io"

	"waitscope/internal/app/files"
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
		"Result": r, "Facts": r.knownFacts(), "Failures": r.failureWarnings(), "Conclusions": r.conclusions(),
		"Plots": r.plots(), "Timelines": timelines, "Tables": r.tables(),
	})
}

// CheckPageReplaceable refuses a path that holds anything but a page which WriteHTML wrote.
func CheckPageReplaceable(path string) error { return files.CheckOwnPage(path, "bench") }
