// Package wait works out what a request waited for.
package wait

import (
	"time"

	"waitscope/internal/measure/known"
)

// Work is the time that a server says it spent on a request.
type Work struct{ Queue, Load, Prefill, Decode known.Duration }

// Observed is what the proxy saw of a request. Its moments are counted from the arrival.
type Observed struct {
	Uploaded   known.Duration // the body's end came from the client
	Gated      bool           // it went to the gate then
	Admitted   known.Duration // it left the gate
	Sent       known.Duration // the body's end went to the server
	FirstToken known.Duration
	Replied    known.Duration // the server had finished its work
	End        time.Duration

	// Decodes is set if tokens were generated out of sight, as for a reply that is not streamed.
	// Refused is set if the server answered with an error status. In both cases time in the
	// server need not be prefill.
	Decodes, Refused bool

	Stated Work
	Slot   Estimate
}

// Estimate is when a request got a slot, by a replay of first-come slots. The zero value is none.
type Estimate struct {
	Waiting bool
	At      known.Duration
}

// Breakdown splits a request's time into parts that do not overlap and that add up to its end.
type Breakdown struct {
	Upload, Gate, Load, Queue, Prefill, QueueAndPrefill, Decode known.Duration

	Other       time.Duration
	QueueSource string // server, derived or estimated
	Last        string // the phase that it had reached
}

// budget hands out a stretch of time, so that no claim on it can exceed what is left.
type budget time.Duration

func (b *budget) take(want known.Duration) known.Duration {
	if want.OK {
		want.V = max(0, min(want.V.Truncate(time.Microsecond), time.Duration(*b)))
		*b -= budget(want.V)
	}
	return want
}

func (b *budget) rest() known.Duration { return b.take(known.Of(time.Duration(*b))) }

// Split returns the breakdown, in whole microseconds.
func Split(seen Observed) Breakdown {
	var split Breakdown
	end := seen.End.Truncate(time.Microsecond)
	// A server may answer before it has the whole request; what comes after that is no upload.
	output := min(end, seen.FirstToken.Or(seen.Replied).Or(known.Of(end)).V.Truncate(time.Microsecond))
	left := budget(output)
	split.Upload, split.Last = left.take(seen.Uploaded.Or(known.Of(end))), "upload"
	if seen.Uploaded.OK {
		split.Last = "other"
	}
	if seen.Gated {
		split.Gate = left.take(known.Of(seen.Admitted.Or(known.Of(end)).V - split.Upload.V))
		if !seen.Admitted.OK {
			split.Last = "gate"
		}
	}
	if seen.Sent.OK {
		left = min(left, budget(max(0, output-seen.Sent.V.Truncate(time.Microsecond))))
		split.inServer(seen, &left)
	}
	if seen.FirstToken.OK {
		split.Decode, split.Last = known.Of(end-output), "decode"
	}
	split.Other = end - split.Upload.V - split.Gate.V - split.Load.V - split.Queue.V -
		split.Prefill.V - split.QueueAndPrefill.V - split.Decode.V
	return split
}

// inServer splits the time from sending the request to its first output.
func (b *Breakdown) inServer(seen Observed, left *budget) {
	b.Load = left.take(seen.Stated.Load)
	var queue known.Duration
	queue, b.QueueSource = queueTime(seen, time.Duration(*left))
	b.Queue = left.take(queue)
	restIsPrefill := seen.FirstToken.OK || !seen.Decodes && !seen.Refused
	switch {
	case b.QueueSource == "estimated" && seen.Slot.Waiting:
		b.Last = "queue"
	case !b.Queue.OK && restIsPrefill:
		b.QueueAndPrefill, b.Last = left.rest(), "queue_and_prefill"
	case seen.Stated.Prefill.OK:
		b.Prefill, b.Last = left.take(seen.Stated.Prefill), "prefill"
	case restIsPrefill:
		b.Prefill, b.Last = left.rest(), "prefill"
	}
	if !seen.FirstToken.OK {
		if b.Decode = left.take(seen.Stated.Decode); b.Decode.OK {
			b.Last = "decode"
		}
	}
}

// queueTime returns the best figure for the queue, given the time to first output less loading.
func queueTime(seen Observed, untilOutput time.Duration) (known.Duration, string) {
	work := seen.Stated
	byFirstToken := known.Duration{V: untilOutput - work.Prefill.V, OK: seen.FirstToken.OK && work.Prefill.OK}
	byEnd := known.Duration{
		V:  seen.Replied.V - seen.Sent.V - work.Load.V - work.Prefill.V - work.Decode.V,
		OK: seen.Replied.OK && work.Prefill.OK && work.Decode.OK,
	}
	switch {
	case work.Queue.OK:
		return work.Queue, "server"
	case byFirstToken.OK && byEnd.OK: // both are upper bounds
		return known.Of(min(byFirstToken.V, byEnd.V)), "derived"
	case byFirstToken.OK || byEnd.OK:
		return byFirstToken.Or(byEnd), "derived"
	case seen.Slot.Waiting:
		return known.Of(untilOutput), "estimated"
	case seen.Slot.At.OK:
		return known.Of(seen.Slot.At.V - seen.Sent.V), "estimated"
	}
	return known.Duration{}, ""
}
