package scrape

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
)

var familyTypes = map[dto.MetricType]FamilyType{
	dto.MetricType_GAUGE:     TypeGauge,
	dto.MetricType_UNTYPED:   TypeGauge,
	dto.MetricType_COUNTER:   TypeCounter,
	dto.MetricType_HISTOGRAM: TypeHistogram,
	dto.MetricType_SUMMARY:   TypeSummary,
}

// convert returns the families sorted by name, without repeated or inconsistent series. Gauge
// histograms are left out, since OTLP has no such type.
func convert(parsed map[string]*dto.MetricFamily) []Family {
	families := make([]Family, 0, len(parsed))
	for name, source := range parsed {
		family := Family{Name: name, Help: source.GetHelp(), Type: familyTypes[source.GetType()]}
		seen := make(map[string]bool, len(source.GetMetric()))
		for _, metric := range source.GetMetric() {
			series, ok := convertSeries(metric)
			if key := series.key(""); ok && !seen[key] {
				seen[key] = true
				family.Series = append(family.Series, series)
			}
		}
		if family.Type != "" && len(family.Series) > 0 {
			families = append(families, family)
		}
	}
	slices.SortFunc(families, byName)
	return families
}

func byName(a, b Family) int { return strings.Compare(a.Name, b.Name) }

func convertSeries(metric *dto.Metric) (series Series, ok bool) {
	for _, label := range metric.GetLabel() {
		series.Labels = append(series.Labels, Label{Name: label.GetName(), Value: label.GetValue()})
	}
	sortLabels(series.Labels)
	switch {
	case metric.Histogram != nil:
		ok = series.setHistogram(metric.GetHistogram())
	case metric.Summary != nil:
		summary := metric.GetSummary()
		series.Count, series.Sum, series.Quantiles = summary.GetSampleCount(), summary.GetSampleSum(), []Quantile{}
		for _, quantile := range summary.GetQuantile() {
			series.Quantiles = append(series.Quantiles, Quantile{Quantile: quantile.GetQuantile(), Value: quantile.GetValue()})
		}
		ok = summary.SampleCount != nil && summary.SampleSum != nil
	case metric.Counter != nil:
		series.Value, ok = metric.GetCounter().GetValue(), true
	case metric.Gauge != nil:
		series.Value, ok = metric.GetGauge().GetValue(), true
	case metric.Untyped != nil:
		series.Value, ok = metric.GetUntyped().GetValue(), true
	}
	return series, ok
}

func sortLabels(labels []Label) {
	slices.SortFunc(labels, func(a, b Label) int { return strings.Compare(a.Name, b.Name) })
}

// setHistogram fails without a sum or a count, and on buckets that shrink.
func (s *Series) setHistogram(histogram *dto.Histogram) bool {
	buckets := histogram.GetBucket()
	slices.SortStableFunc(buckets, func(a, b *dto.Bucket) int { return cmp.Compare(a.GetUpperBound(), b.GetUpperBound()) })
	counted := histogram.SampleCount != nil || histogram.SampleCountFloat != nil
	s.Sum, s.Count = histogram.GetSampleSum(), whole(histogram.GetSampleCount(), histogram.GetSampleCountFloat())
	var below uint64
	for _, bucket := range buckets {
		bound, count := bucket.GetUpperBound(), whole(bucket.GetCumulativeCount(), bucket.GetCumulativeCountFloat())
		switch {
		case count < below:
			return false
		case math.IsInf(bound, 1):
			s.Count, counted = max(s.Count, count), true // a request can end while the page is written
		case finite(bound) && (len(s.Bounds) == 0 || bound > s.Bounds[len(s.Bounds)-1]):
			s.Bounds, s.Counts = append(s.Bounds, bound), append(s.Counts, count-below)
			below = count
		}
	}
	if !counted || histogram.SampleSum == nil || s.Count < below {
		return false
	}
	s.Counts = append(s.Counts, s.Count-below)
	return true
}

// whole reads a count from whichever field expfmt put it in.
func whole(integer uint64, fractional float64) uint64 {
	if fractional > 0 && fractional < math.MaxInt64 {
		return uint64(math.Round(fractional))
	}
	return integer
}

// settleTypes corrects the types that a kind states wrongly, and drops counters that are no count.
func settleTypes(families []Family, gauges []string) []Family {
	for i := range families {
		family := &families[i]
		if family.Type == TypeCounter && slices.Contains(gauges, family.Name) {
			family.Type = TypeGauge
		}
		if family.Type == TypeCounter {
			family.Series = slices.DeleteFunc(family.Series, func(series Series) bool { return !finite(series.Value) || series.Value < 0 })
		}
	}
	return slices.DeleteFunc(families, func(family Family) bool { return len(family.Series) == 0 })
}

func (s Series) label(name string) string {
	for _, label := range s.Labels {
		if label.Name == name {
			return label.Value
		}
	}
	return ""
}

func (s Series) key(family string) string {
	var key strings.Builder
	key.WriteString(family)
	for _, label := range s.Labels {
		key.WriteByte(0xff) // in no UTF-8 text
		key.WriteString(label.Name)
		key.WriteByte(0xff)
		key.WriteString(label.Value)
	}
	return key.String()
}

// amount is the value, or the sum of a histogram or a summary.
func (s Series) amount() float64 { return s.Value + s.Sum }

// progress is the value, or the count of a histogram or a summary.
func (s Series) progress() float64 { return s.Value + float64(s.Count) }

// addLabel marks every series with its origin. A label of that name from the server gives way.
func addLabel(families []Family, label Label) {
	for _, family := range families {
		for i := range family.Series {
			labels := family.Series[i].Labels
			for j := range labels {
				if labels[j].Name == label.Name {
					labels[j].Name = "exported_" + label.Name
				}
			}
			family.Series[i].Labels = append(labels, label)
			sortLabels(family.Series[i].Labels)
		}
	}
}

// merge joins several pages' families without changing them. Of two types for a name, the first stays.
func merge(pages [][]Family) []Family {
	if len(pages) == 1 {
		return pages[0]
	}
	var merged []Family
	places := map[string]int{}
	for _, families := range pages {
		for _, family := range families {
			if at, seen := places[family.Name]; !seen {
				places[family.Name] = len(merged)
				family.Series = slices.Clip(family.Series)
				merged = append(merged, family)
			} else if merged[at].Type == family.Type {
				merged[at].Series = append(merged[at].Series, family.Series...)
			}
		}
	}
	slices.SortFunc(merged, byName)
	return merged
}

func withoutGauges(families []Family) []Family {
	return slices.DeleteFunc(slices.Clone(families), func(family Family) bool { return family.Type == TypeGauge })
}

// capSeries leaves out whole families, the largest first, since part of one would add up wrongly.
func capSeries(families []Family, limit int) (kept []Family, cut bool) {
	total := 0
	for _, family := range families {
		total += len(family.Series)
	}
	if total <= limit {
		return families, false
	}
	kept = slices.Clone(families)
	slices.SortStableFunc(kept, func(a, b Family) int { return len(a.Series) - len(b.Series) })
	for total > limit {
		total -= len(kept[len(kept)-1].Series)
		kept = kept[:len(kept)-1]
	}
	slices.SortFunc(kept, byName)
	return kept, true
}

// compilePatterns returns nil for none.
func compilePatterns(patterns []string) (*regexp.Regexp, error) {
	var choices []string
	for _, pattern := range patterns {
		if pattern = strings.TrimSpace(pattern); pattern != "" {
			choices = append(choices, strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*"))
		}
	}
	if choices == nil {
		return nil, nil
	}
	return regexp.Compile("(?is)^(?:" + strings.Join(choices, "|") + ")$")
}
