package promtext

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Rank is how much a family matters when a page is too large to parse whole.
type Rank int

// The ranks of a family.
const (
	Needed Rank = iota
	Wanted
	Unwanted
)

// What parsing takes, in bytes, beside two copies of the text.
const (
	familyCost, seriesCost, labelCost = 600, 500, 170
	partCost                          = 120 // a further bucket or quantile of a series, its sum or its count
)

// Thin leaves out whole families until parsing the page takes about budget bytes at most: the unwanted,
// and then the largest. It overwrites body. It returns the best rank among those left out.
func Thin(body []byte, budget int, rank func(family string) Rank) (kept []byte, lost Rank) {
	body = unquote(body)
	lines := bytes.Count(body, []byte("\n")) + 1
	if lines*familyCost+lines*seriesCost+textCost(body) <= budget {
		return body, Unwanted
	}
	c := &census{families: map[string]*family{}, maxFamilies: budget / familyCost, rank: rank, lost: Unwanted}
	c.readTypes(body)
	c.weigh(body)
	c.choose(budget)
	kept = body[:0]
	for line := range bytes.Lines(body) {
		if found := c.find(nameOf(line)); found != nil && found.kept {
			kept = append(kept, line...)
		}
	}
	return kept, c.lost
}

func textCost(text []byte) int { return 2*len(text) + labelCost*bytes.Count(text, []byte("=")) }

// census is what each family of a page would cost.
type census struct {
	families    map[string]*family
	maxFamilies int // past them, only the needed are taken in
	rank        func(string) Rank
	lost        Rank
}

type family struct {
	name string
	rank Rank
	cost int
	// place is the label that tells the lines of one series apart: le, quantile or none.
	place []byte
	kept  bool
}

// nameOf returns the name in a sample, a TYPE line or a HELP line, and nil for any other line.
func nameOf(line []byte) []byte {
	line = bytes.TrimSpace(line)
	if comment, ok := bytes.CutPrefix(line, []byte("#")); ok {
		words := firstWords(comment)
		if string(words[0]) != "TYPE" && string(words[0]) != "HELP" {
			return nil
		}
		return bytes.Trim(words[1], `"`)
	}
	if quoted, ok := bytes.CutPrefix(line, []byte(`{"`)); ok {
		name, _, _ := bytes.Cut(quoted, []byte(`"`))
		return name
	}
	if end := bytes.IndexAny(line, "{ \t"); end >= 0 {
		return line[:end]
	}
	return line
}

func firstWords(text []byte) (words [3][]byte) {
	i := 0
	for word := range bytes.FieldsSeq(text) {
		words[i] = word
		i++
		if i == len(words) {
			break
		}
	}
	return words
}

func (c *census) find(name []byte) *family {
	if found := c.families[string(name)]; found != nil {
		return found
	}
	for _, part := range []string{"_bucket", "_count", "_sum"} {
		if found := c.families[string(bytes.TrimSuffix(name, []byte(part)))]; found != nil && found.place != nil {
			return found
		}
	}
	return nil
}

// admit returns nil if there is no room.
func (c *census) admit(name []byte) *family {
	if len(name) == 0 {
		return nil
	}
	text := string(name)
	rank := c.rank(text)
	if len(c.families) >= c.maxFamilies && rank != Needed {
		c.lost = min(c.lost, rank)
		return nil
	}
	c.families[text] = &family{name: text, rank: rank, cost: familyCost}
	return c.families[text]
}

func (c *census) readTypes(body []byte) {
	places := map[string][]byte{"histogram": []byte(`le="`), "summary": []byte(`quantile="`)}
	for line := range bytes.Lines(body) {
		comment, isComment := bytes.CutPrefix(bytes.TrimSpace(line), []byte("#"))
		if !isComment {
			continue
		}
		words, name := firstWords(comment), nameOf(line)
		if string(words[0]) != "TYPE" || c.families[string(name)] != nil {
			continue
		}
		if added := c.admit(name); added != nil {
			added.place = places[string(words[2])]
		}
	}
}

func (c *census) weigh(body []byte) {
	var last *family
	var lastLabels, labels []byte
	for line := range bytes.Lines(body) {
		name := nameOf(line)
		of := c.find(name)
		if of == nil {
			of = c.admit(name)
		}
		if of == nil {
			continue
		}
		labels = of.appendLabels(labels[:0], line)
		if of == last && len(labels) > 0 && bytes.Equal(labels, lastLabels) {
			of.cost += partCost + len(line)
		} else {
			of.cost += seriesCost + textCost(line)
		}
		last, lastLabels, labels = of, labels, lastLabels
	}
}

// appendLabels gives what the lines of one series of a histogram or a summary have in common.
func (f *family) appendLabels(to, line []byte) []byte {
	first, end := bytes.IndexByte(line, '{'), bytes.LastIndexByte(line, '}')
	if f.place == nil || first < 0 || end < first {
		return to
	}
	before, after := line[first:end], []byte(nil)
	at := bytes.LastIndex(before, f.place)
	if at > 0 && (before[at-1] == '{' || before[at-1] == ',') {
		_, after, _ = bytes.Cut(before[at+len(f.place):], []byte(`"`))
		before, after = before[:at], bytes.TrimPrefix(after, []byte(","))
	}
	return bytes.TrimSuffix(append(append(to, before...), after...), []byte(","))
}

func (c *census) choose(budget int) {
	inOrder := slices.SortedFunc(maps.Values(c.families), func(a, b *family) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.cost, b.cost), strings.Compare(a.name, b.name))
	})
	for _, f := range inOrder {
		f.kept = f.rank != Unwanted && f.cost <= budget
		if f.kept {
			budget -= f.cost
		} else {
			c.lost = min(c.lost, f.rank)
		}
	}
}
