package wait

import "time"

// A queue figure includes the server's overhead and the step of its batch that was under way: tens
// of milliseconds on a busy machine. It counts as queueing from a floor, which is the higher the
// less reason there is to think that the request had to wait for a slot.
const (
	QueueFloor        = 100 * time.Millisecond
	queueFloorCrowded = 50 * time.Millisecond // it found more in flight than there are slots
	queueFloorFree    = time.Second           // it found a free slot
)

// handover is about how long a server takes to begin on the next request once a slot is free.
const handover = 25 * time.Millisecond

// Found is what a request found on arrival. A figure that is not known is negative.
type Found struct {
	InFlight, Slots, GateLimit int64
	OutsideTraffic             bool
	Overtaken                  bool // a later request took the free slot
}

// Queued reports whether a queue figure was a wait, and so counts towards the queue's depth. stated
// says that the figure is the server's own.
func Queued(queue time.Duration, found Found, stated bool) bool {
	freeSlot := found.InFlight >= 0 && found.InFlight < max(1, found.Slots) ||
		found.GateLimit > 0 && found.GateLimit <= found.Slots
	switch {
	case freeSlot && !stated && !found.OutsideTraffic && !found.Overtaken:
		return queue >= queueFloorFree
	case found.Slots > 0 && found.InFlight > found.Slots:
		return queue >= queueFloorCrowded
	}
	return queue >= QueueFloor
}

// SettledDepth returns what a count of requests in the server's queue is worth as a peak, given how
// long it lasted. A client that asks again at once joins the queue before the next in line has left
// it, which would put every peak one too high.
func SettledDepth(count int, lasted time.Duration) int {
	if count > 1 && lasted < handover {
		return count - 1
	}
	return count
}
