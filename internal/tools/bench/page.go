package bench

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"os"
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
func CheckPageReplaceable(path string) error {
	const title, titleWithin = "\n<title>waitscope bench: ", 1024
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, titleWithin))
	if err != nil {
		return err
	}
	ours := bytes.HasPrefix(head, []byte("<!doctype html>")) && bytes.Contains(head, []byte(title))
	if len(head) > 0 && !ours {
		return fmt.Errorf("will not replace %s, which is not a page made by bench --html; name another file, or delete it", path)
	}
	return nil
}
