package scrape

import (
	"strconv"
	"time"
)

// starts gives one page's cumulative series their start times, and notices the server's restarts.
type starts struct {
	marker   string // changes with the server's process; empty if it shows none
	series   map[string]startEntry
	previous time.Time // when the last page arrived
}

type startEntry struct {
	start    time.Time
	progress float64
}

// cumulative is a reading whose start is to be set.
type cumulative struct {
	key      string
	progress float64
	start    *time.Time
}

func cumulatives(families []Family, figures *Figures) []cumulative {
	var all []cumulative
	for _, family := range families {
		for i := range family.Series {
			if series := &family.Series[i]; family.Type != TypeGauge {
				all = append(all, cumulative{series.key(family.Name), series.progress(), &series.Start})
			}
		}
	}
	for i, total := range figures.totals() {
		if *total != nil {
			all = append(all, cumulative{"\xfftotal" + strconv.Itoa(i), (*total).Value, &(*total).Start})
		}
	}
	for i, timing := range figures.timings() {
		if *timing != nil {
			all = append(all, cumulative{"\xfftiming" + strconv.Itoa(i), float64((*timing).Count), &(*timing).Start})
		}
	}
	return all
}

// stamp sets the starts of a page that arrived at now. On the first page they are now, which OTLP
// reads as unknown; a series that appears or falls later began just after the page before.
func (s *starts) stamp(readings []cumulative, marker string, now time.Time) (restarted bool) {
	restarted = s.showsRestart(readings, marker)
	start := now
	if !s.previous.IsZero() {
		start = s.previous.Add(min(time.Millisecond, now.Sub(s.previous)))
	}
	known := s.series
	if restarted {
		known = nil
	}
	// A series that misses a page keeps its start, until such series far outnumber the rest.
	if known == nil || len(known) > 2*len(readings)+defaultMaxSeries {
		s.series = make(map[string]startEntry, len(readings))
	}
	for _, reading := range readings {
		entry, seen := known[reading.key]
		if !seen || reading.progress < entry.progress {
			entry.start = start
		}
		entry.progress = reading.progress
		s.series[reading.key], *reading.start = entry, entry.start
	}
	s.previous = now
	if marker != "" {
		s.marker = marker
	}
	return restarted
}

func (s *starts) showsRestart(readings []cumulative, marker string) bool {
	if marker != "" && s.marker != "" {
		return marker != s.marker
	}
	return s.mostlyFell(readings)
}

// mostlyFell tells a restart from the reset of one series.
func (s *starts) mostlyFell(readings []cumulative) bool {
	fell, held := 0, 0
	for _, reading := range readings {
		if before := s.series[reading.key].progress; reading.progress < before {
			fell++
		} else if before > 0 {
			held++
		}
	}
	return fell > held
}

// forget is for a restart that was seen some other way.
func (s *starts) forget() { s.marker, s.series = "", nil }
