package history

import (
	"math"
	"time"
)

// Range is a span of time that includes From and not To. A zero end is open.
type Range struct {
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

// Span is a Range in Unix nanoseconds, which is what a pass over a million requests can afford.
type Span struct{ Start, End int64 }

// Span returns the range with its open ends at the ends of time.
func (r Range) Span() Span {
	span := Span{Start: unixNano(r.From), End: math.MaxInt64}
	if !r.To.IsZero() {
		span.End = unixNano(r.To)
	}
	return span
}

func unixNano(t time.Time) int64 {
	return int64(max(0, t.Sub(time.Unix(0, 0)))) // Sub saturates where UnixNano would wrap
}

// Range returns the span in UTC.
func (s Span) Range() Range { return Range{From: utc(s.Start), To: utc(s.End)} }

// Length is zero for a span that ends before it starts.
func (s Span) Length() time.Duration { return time.Duration(max(0, s.End-s.Start)) }

// Contains reports whether the moment is in the span.
func (s Span) Contains(at int64) bool { return s.Start <= at && at < s.End }

func (s Span) within(other Span) Span {
	return Span{Start: max(s.Start, other.Start), End: min(s.End, other.End)}
}

func utc(at int64) time.Time { return time.Unix(0, at).UTC() }

// Milliseconds returns a duration in the unit of Records.
func Milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
