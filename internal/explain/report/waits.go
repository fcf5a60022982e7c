package report

import (
	"fmt"

	"waitscope/internal/human"
	"waitscope/internal/store/history"
)

// requestWait is one request's whole wait, whatever part of it lies in the report's range.
type requestWait struct {
	ms        float32
	inRange   bool // the request belongs to the range
	estimated bool
	ongoing   bool
	gaveUp    bool
}

// belongsTo reports whether a request counts in a range that it overlaps.
func belongsTo(within history.Interval, d *history.Digest) bool {
	return d.Arrival >= within.Start || d.Outcome == ""
}

// waits adds up whole waits.
type waits struct {
	count, ongoing, gaveUp int
	ms, ongoingMs          float64
	estimated              bool
}

func (w *waits) add(one requestWait) {
	w.count++
	w.ms += float64(one.ms)
	w.estimated = w.estimated || one.estimated
	if one.ongoing {
		w.ongoing++
		w.ongoingMs += float64(one.ms)
	}
	if one.gaveUp {
		w.gaveUp++
	}
}

func (w *waits) merge(other waits) {
	*w = waits{
		count: w.count + other.count, ongoing: w.ongoing + other.ongoing, gaveUp: w.gaveUp + other.gaveUp,
		ms: w.ms + other.ms, ongoingMs: w.ongoingMs + other.ongoingMs, estimated: w.estimated || other.estimated,
	}
}

// mean leaves out the waits that are not over, unless there are no others.
func (w *waits) mean() float64 {
	if w.ongoing == w.count {
		return share(w.ms, float64(w.count))
	}
	return (w.ms - w.ongoingMs) / float64(w.count-w.ongoing)
}

// length says how long the waits were, such as "about 3.00 s on average".
func (w *waits) length() string {
	text := only(w.estimated, "about ") + human.Duration(w.mean()) + only(w.count > 1, " on average")
	switch w.ongoing {
	case 0:
		return text
	case w.count:
		return text + " so far"
	}
	return fmt.Sprintf("%s (the average leaves out %d still waiting)", text, w.ongoing)
}
