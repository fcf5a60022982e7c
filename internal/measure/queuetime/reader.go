package queuetime

import (
	"context"
	"slices"
	"time"

	"waitscope/scrape"
)

const (
	readTimeout = 3 * time.Second
	// The least time between two readings: while one is wanted, while requests flow, and otherwise.
	eagerGap, busyGap, idleGap = 50 * time.Millisecond, time.Second, 5 * time.Second
	// Readings take a tenth of the time at most, after a burst that has taken a second.
	readingShare, burst = 10, time.Second
)

// reader reads the server's histograms in the background, one reading at a time, at a bounded rate.
type reader struct {
	read    func(context.Context) (scrape.Timings, error)
	results chan readResult

	reading bool
	works   bool      // the last reading did
	last    time.Time // when it began
	paidAt  time.Time // when the readings so far will have been within their share of the time
	lengths []time.Duration
}

type readResult struct {
	scrape.Timings
	err error
}

// startIfDue starts a reading, unless the last began less than gap ago or the server needs a rest.
func (r *reader) startIfDue(ctx context.Context, now time.Time, gap time.Duration) {
	if !r.works {
		gap = idleGap
	}
	if r.read == nil || r.reading || now.Sub(r.last) < gap || r.paidAt.Sub(now) > readingShare*burst {
		return
	}
	r.reading, r.last = true, now
	go func() {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		timings, err := r.read(ctx)
		r.results <- readResult{timings, err}
	}()
}

// finished charges a reading with the shortest of the latest few, since the rest of a longer one was
// spent waiting for the server and not by it.
func (r *reader) finished(result readResult, now time.Time) {
	r.reading, r.works = false, result.err == nil
	r.lengths = append(r.lengths[max(0, len(r.lengths)-7):], now.Sub(r.last))
	if r.paidAt.Before(r.last) {
		r.paidAt = r.last
	}
	r.paidAt = r.paidAt.Add(readingShare * slices.Min(r.lengths))
}
