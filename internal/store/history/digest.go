package history

import (
	"cmp"
	"math"
	"strings"
	"time"

	"waitscope/internal/measure/wait"
	"waitscope/proxy"
)

// Unknown stands in a Digest or a Sample for a figure that is absent. It is below every real one.
const Unknown = -1

// gateFloor is the least time at the gate that counts as a wait.
const gateFloor = 10 * time.Millisecond

// Digest is the part of a Record that lists, timelines and reports go through in bulk.
type Digest struct {
	ID                                    string
	Arrival                               int64 // Unix nanoseconds
	Instance, Key, User, Model, ErrorType string
	Outcome                               proxy.Outcome // empty while unfinished
	Flags                                 Flags

	E2E, TTFT, TPOT, Stall                                      time.Duration
	Upload, Gate, Load, Queue, Prefill, QueueAndPrefill, Decode time.Duration

	InputTokens, CachedTokens, OutputTokens, Retractions, InFlight int64
}

// Flags are a Digest's yes-or-no facts. They are stored, so new ones go at the end.
type Flags uint32

// The flags.
const (
	Inference Flags = 1 << iota
	Abandoned
	ColdStart
	QueueEstimated
	QueueStated   // by the server
	TokensCounted // by the proxy, since the server gave no count
	NotServed     // it ended, or still is, in a phase before the server's work
)

// Is reports whether the flag is set.
func (d *Digest) Is(flag Flags) bool { return d.Flags&flag != 0 }

// DigestOf returns a Record's Digest.
func DigestOf(r *proxy.Record) Digest {
	return Digest{
		ID: r.ID, Arrival: unixNano(r.Time), Outcome: r.Outcome, Flags: flagsOf(r),
		Instance: r.Instance, Key: r.Key, User: r.User, Model: r.Model, ErrorType: r.ErrorType,

		E2E: max(0, duration(&r.E2EMs)), TTFT: duration(r.TTFTMs), TPOT: duration(r.TPOTMs),
		Upload: duration(r.UploadMs), Gate: duration(r.GateMs), Load: duration(r.LoadMs),
		Queue: duration(r.QueueMs), Prefill: duration(r.PrefillMs), Decode: duration(r.DecodeMs),
		QueueAndPrefill: duration(r.QueueAndPrefillMs), Stall: duration(r.ClientStallMs),

		InputTokens: count(r.InputTokens), CachedTokens: count(r.CachedTokens), OutputTokens: count(r.OutputTokens),
		Retractions: count(r.Retractions), InFlight: count(r.InFlightAtArrival),
	}
}

func flagsOf(r *proxy.Record) Flags {
	last := cmp.Or(r.Phase, r.EndedInPhase)
	when := func(condition bool, flag Flags) Flags {
		if condition {
			return flag
		}
		return 0
	}
	return when(r.Operation != "", Inference) |
		when(r.Abandoned(), Abandoned) |
		when(r.ColdStart, ColdStart) |
		when(r.QueueSource == proxy.SourceEstimated, QueueEstimated) |
		when(r.QueueSource == proxy.SourceServer, QueueStated) |
		when(r.TokensSource == proxy.SourceCounted, TokensCounted) |
		when(r.Operation == "" || r.Outcome == proxy.OutcomeRejected || last == proxy.PhaseUpload ||
			last == proxy.PhaseGate || last == proxy.PhaseLoad || last == proxy.PhaseQueue, NotServed)
}

// duration keeps microseconds, as the file does, and no more than a year, so that sums cannot overflow.
func duration(ms *float64) time.Duration {
	const year = 365 * 24 * 3600e3
	if ms == nil || !(*ms >= 0) {
		return Unknown
	}
	return time.Duration(math.Round(min(*ms, year)*1000)) * time.Microsecond
}

func count[N int | int64](n *N) int64 {
	if n == nil || *n < 0 {
		return Unknown
	}
	return min(int64(*n), 1<<40)
}

func (d *Digest) beforeOutput() time.Duration {
	return max(0, d.Upload) + max(0, d.Gate) + max(0, d.Load) + max(0, d.Queue) + max(0, d.Prefill) + max(0, d.QueueAndPrefill)
}

// Wait is how long the client had no output: its TTFT, or else the time until it left, the time so
// far, or the phases before decode. It is Unknown for an unstreamed reply without a breakdown.
func (d *Digest) Wait() time.Duration {
	switch {
	case d.TTFT >= 0:
		return d.TTFT
	case d.Is(Abandoned), d.Outcome == "":
		return d.E2E
	case d.Prefill >= 0, d.QueueAndPrefill >= 0, d.Queue >= 0, d.Is(NotServed) && d.Gate >= gateFloor:
		return d.beforeOutput()
	}
	return Unknown
}

// End is when the request ended, or was last seen.
func (d *Digest) End() int64 { return d.Arrival + int64(d.E2E) }

// Forwarded is when the request left for the server.
func (d *Digest) Forwarded() int64 { return d.Arrival + int64(max(0, d.Upload)+max(0, d.Gate)) }

// AtGate is the request's wait at the gate, which is empty if it passed straight through.
func (d *Digest) AtGate() Interval {
	if d.Gate < gateFloor {
		return Interval{}
	}
	return Interval{Start: d.Forwarded() - int64(d.Gate), End: d.Forwarded()}
}

// InQueue is its wait in the server's queue, which is empty if that was only overhead or is not known.
func (d *Digest) InQueue() Interval {
	if !wait.Queued(d.Queue, d.InFlight == 0, d.Is(QueueStated)) {
		return Interval{}
	}
	start := d.Forwarded() + int64(max(0, d.Load))
	return Interval{Start: start, End: start + int64(d.Queue)}
}

// InSlot is when the server worked on it. Time that may have been queueing counts only behind a
// gate, where it does hold one of the gate's places.
func (d *Digest) InSlot() Interval {
	if d.Is(NotServed) {
		return Interval{}
	}
	start := d.Forwarded() + int64(max(0, d.Load)+max(0, d.Queue))
	if d.Gate == Unknown {
		start += int64(max(0, d.QueueAndPrefill))
	}
	return Interval{Start: start, End: d.End()}
}

// QueueUnknown reports whether the request reached the server and has no queue figure.
func (d *Digest) QueueUnknown() bool { return d.Queue == Unknown && !d.Is(NotServed) }

// compareArrival is the order of the history. The id settles ties, which a coarse clock makes common.
func compareArrival(a, b *Digest) int {
	if a.Arrival != b.Arrival {
		return cmp.Compare(a.Arrival, b.Arrival)
	}
	return strings.Compare(a.ID, b.ID)
}
