package main

import "fmt"

// check is one row of the table.
type check struct {
	name, measured string
	missed         bool
	faults         []string
}

// tally counts cases, and keeps what was wrong with some.
type tally struct {
	cases  int
	faults []string
}

func (t *tally) expect(right bool, fault string, args ...any) {
	t.cases++
	if !right {
		t.faults = append(t.faults, fmt.Sprintf(fault, args...))
	}
}

func (t *tally) right() int { return t.cases - len(t.faults) }

// require passes if at least that percentage of the cases were right. No cases at all is a miss.
func (s *stage) require(name string, percent int, t tally, note string) {
	s.checks = append(s.checks, check{
		name: name, measured: fmt.Sprintf("%d of %d%s", t.right(), t.cases, note),
		missed: t.cases == 0 || 100*t.right() < percent*t.cases, faults: t.faults,
	})
}

// bounds is a true figure, where the clocks leave room for doubt.
type bounds struct{ least, most float64 }

func exactly(n int) bounds { return bounds{float64(n), float64(n)} }

func about(value, margin float64) bounds { return bounds{value - margin, value + margin} }

func (b bounds) hold(value float64) bool { return b.least <= value && value <= b.most }

func (b bounds) String() string {
	if b.least == b.most {
		return fmt.Sprintf("%.4g", b.least)
	}
	return fmt.Sprintf("%.4g to %.4g", b.least, b.most)
}

// counted bounds a count of calls, from those that surely and those that possibly belong in it.
func counted(calls []*call, surely, possibly func(*call) bool) bounds {
	return bounds{float64(len(filter(calls, surely))), float64(len(filter(calls, possibly)))}
}
