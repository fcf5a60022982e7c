package history

import (
	"time"

	"waitscope/internal/measure/wait"
)

// gateFloor is the least time at the gate that counts as a wait.
const gateFloor = 10 * time.Millisecond

func (d *Digest) beforeOutput() time.Duration {
	return max(0, d.Upload) + max(0, d.Gate) + max(0, d.Load) + max(0, d.Queue) + max(0, d.Prefill) +
		max(0, d.QueueAndPrefill)
}

// Wait is how long the client had no output: its TTFT, or else the time until it left, the time so
// far, or the phases before decode. It is Unknown for an unstreamed reply without a breakdown.
func (d *Digest) Wait() time.Duration {
	switch {
	case d.TTFT >= 0:
		return d.TTFT
	case d.PrefillAndDecode >= 0:
		return d.beforeOutput()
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
	found := wait.Found{
		InFlight: d.InFlight, Slots: d.Slots, GateLimit: d.GateLimit,
		OutsideTraffic: d.Is(OutsideTraffic), Overtaken: d.Is(Overtaken),
	}
	if !wait.Queued(d.Queue, found, d.Is(QueueStated)) {
		return Interval{}
	}
	start := d.Forwarded() + int64(max(0, d.Load))
	return Interval{Start: start, End: start + int64(d.Queue)}
}

// MaybeInQueue is the time in which a request without a queue figure may have been in the server's queue.
func (d *Digest) MaybeInQueue() Interval {
	if !d.QueueUnknown() {
		return Interval{}
	}
	start := d.Forwarded() + int64(max(0, d.Load))
	if d.Is(Abandoned) || d.Outcome == "" && d.TTFT < 0 {
		return Interval{Start: start, End: d.End()}
	}
	return Interval{Start: start, End: start + int64(max(0, d.QueueAndPrefill, d.InServer))}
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
