// Package promtext reads Prometheus text pages as model servers really write them. A line that
// expfmt refuses costs that line, not the page.
package promtext

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const (
	maxBadLines = 10_000 // past them it is some other kind of page
	maxClashes  = 8      // each line that is wrong only in another's company costs a whole parse
)

// Parse returns a whole page's families by name, and how many samples it had to leave out.
func Parse(body []byte) (families map[string]*dto.MetricFamily, skipped int, err error) {
	p := split(string(unquote(body)))
	parser := expfmt.NewTextParser(model.UTF8Validation)
	samples := len(p.samples)
	if families, err = parse(&parser, p.lines()); err == nil {
		return families, 0, nil
	}
	if !p.sieve(&parser) {
		return nil, samples, errors.New("too many of its lines are no metric")
	}
	lines := p.lines()
	for clashes := range maxClashes {
		families, err = parse(&parser, lines)
		if err == nil {
			return families, samples - len(p.samples) + clashes, nil
		}
		fault, ok := errors.AsType[expfmt.ParseError](err)
		if !ok || fault.Line < 1 || fault.Line > len(lines) {
			break
		}
		lines = slices.Delete(lines, fault.Line-1, fault.Line)
	}
	return nil, samples, errors.New("too many of its lines contradict each other")
}

func parse(parser *expfmt.TextParser, lines []string) (families map[string]*dto.MetricFamily, err error) {
	defer func() {
		if recover() != nil { // as expfmt does on some samples without a name
			*parser = expfmt.NewTextParser(model.UTF8Validation)
			families, err = nil, errors.New("the parser failed")
		}
	}()
	return parser.TextToMetricFamilies(&lineReader{lines: lines})
}

// lineReader joins lines without a copy of them all.
type lineReader struct {
	lines []string
	at    int // in the first
}

func (r *lineReader) Read(p []byte) (n int, err error) {
	if len(r.lines) == 0 {
		return 0, io.EOF
	}
	for n < len(p) && len(r.lines) > 0 {
		copied := copy(p[n:], r.lines[0][r.at:])
		n, r.at = n+copied, r.at+copied
		if n < len(p) {
			p[n] = '\n'
			n, r.lines, r.at = n+1, r.lines[1:], 0
		}
	}
	return n, nil
}

// unquote undoes a fault of llama.cpp's builds 7090 to 7190, which send the page as a JSON string.
func unquote(body []byte) []byte {
	var page string
	if len(body) > 0 && body[0] == '"' && json.Unmarshal(body, &page) == nil {
		return []byte(page)
	}
	return bytes.TrimPrefix(body, []byte("\ufeff"))
}

// page holds the first TYPE and HELP line of each name, and the samples.
type page struct {
	types, helps map[string]string
	samples      []string
}

func split(text string) *page {
	p := &page{types: map[string]string{}, helps: map[string]string{}}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if comment, ok := strings.CutPrefix(line, "#"); ok {
			p.describe(line, comment)
		} else if line != "" {
			p.samples = append(p.samples, spellNaN(line))
		}
	}
	return p
}

func (p *page) describe(line, comment string) {
	words := make([]string, 0, 3)
	for word := range strings.FieldsSeq(comment) {
		words = append(words, word)
		if len(words) == cap(words) {
			break
		}
	}
	switch {
	case len(words) < 3:
	case words[0] == "TYPE" && p.types[words[1]] == "":
		p.types[words[1]] = line
	case words[0] == "HELP" && p.helps[words[1]] == "":
		p.helps[words[1]] = strings.ToValidUTF8(line, "\ufffd")
	}
}

// spellNaN respells the signed NaNs that C's printf writes.
func spellNaN(sample string) string {
	for _, spelling := range []string{" -nan", " -nan(ind)"} {
		if series, ok := strings.CutSuffix(sample, spelling); ok {
			return series + " NaN"
		}
	}
	return sample
}

// lines puts the descriptions first, since expfmt refuses one that follows its samples, and x_count
// before x, since it would take that counter for a part of the histogram x.
func (p *page) lines() []string {
	lines := make([]string, 0, len(p.types)+len(p.helps)+len(p.samples))
	for _, described := range []map[string]string{p.types, p.helps} {
		for _, name := range slices.Backward(slices.Sorted(maps.Keys(described))) {
			lines = append(lines, described[name])
		}
	}
	return append(lines, p.samples...)
}

// sieve tries each line alone, which takes linear time however many are bad. It fails past maxBadLines.
func (p *page) sieve(parser *expfmt.TextParser) bool {
	count := 0
	bad := func(lines ...string) bool {
		if count <= maxBadLines {
			if _, err := parse(parser, lines); err == nil {
				return false
			}
		}
		count++
		return true
	}
	maps.DeleteFunc(p.types, func(_, line string) bool { return bad(line) })
	maps.DeleteFunc(p.helps, func(_, line string) bool { return bad(line) })
	p.samples = slices.DeleteFunc(p.samples, func(line string) bool { return bad(p.typeOf(line), line) })
	return count <= maxBadLines
}

func (p *page) typeOf(sample string) string {
	name := sample[:max(strings.IndexAny(sample, "{ \t"), 0)]
	for _, part := range []string{"", "_bucket", "_count", "_sum"} {
		if line, ok := p.types[strings.TrimSuffix(name, part)]; ok {
			return line
		}
	}
	return ""
}
