package wait

import "time"

// A queue figure includes the server's own overhead: milliseconds on an idle machine, and tens of
// them on a busy one or with a long prompt to tokenize. Below these floors it is not queueing.
const (
	QueueFloor      = 50 * time.Millisecond
	queueFloorAlone = time.Second
)

// handover is about how long a server takes to begin on the next request once a slot is free.
const handover = 25 * time.Millisecond

// Queued reports whether a queue figure was a wait, and so counts towards the queue's depth. alone
// says that the request found no other in flight, and stated that the figure is the server's own.
func Queued(queue time.Duration, alone, stated bool) bool {
	if alone && !stated {
		return queue >= queueFloorAlone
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
