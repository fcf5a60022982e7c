package history

import (
	"math"
	"time"
)

// Range is a stretch of time that includes From and not To. A zero end is open.
type Range struct {
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

// Interval is a Range in Unix nanoseconds, which is what a pass over a million requests can afford.
type Interval struct{ Start, End int64 }

// Interval returns the range with its open ends at the ends of time.
func (r Range) Interval() Interval {
	interval := Interval{Start: unixNano(r.From), End: math.MaxInt64}
	if !r.To.IsZero() {
		interval.End = unixNano(r.To)
	}
	return interval
}

func unixNano(t time.Time) int64 {
	return int64(max(0, t.Sub(time.Unix(0, 0)))) // Sub saturates where UnixNano would wrap
}

// Range returns the interval in UTC.
func (s Interval) Range() Range { return Range{From: utc(s.Start), To: utc(s.End)} }

// Length is zero for an interval that ends before it starts.
func (s Interval) Length() time.Duration { return time.Duration(max(0, s.End-s.Start)) }

// Contains reports whether the moment is in the interval.
func (s Interval) Contains(at int64) bool { return s.Start <= at && at < s.End }

// Within returns the part of the interval that lies in the other.
func (s Interval) Within(other Interval) Interval {
	return Interval{Start: max(s.Start, other.Start), End: min(s.End, other.End)}
}

func utc(at int64) time.Time { return time.Unix(0, at).UTC() }

// Milliseconds returns a duration in the unit of Records.
func Milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
