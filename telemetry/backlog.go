package telemetry

import (
	"sync/atomic"
	"time"
)

const (
	maxBacklog = 8192
	// Waking for each Record would take a processor just as its client sends the next request.
	gatherTime = 20 * time.Millisecond
)

// backlog holds the Records whose spans and logs are still to be made, so that a request neither
// does that work nor waits for a collector.
type backlog struct {
	records    chan finished
	dropped    atomic.Int64
	stop, done chan struct{}
}

func newBacklog(write func(finished)) *backlog {
	b := &backlog{records: make(chan finished, maxBacklog), stop: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(b.done)
		for stopped := false; !stopped; {
			select {
			case r := <-b.records:
				time.Sleep(gatherTime)
				write(r)
			case <-b.stop:
				stopped = true
			}
			for range len(b.records) {
				write(<-b.records)
			}
		}
	}()
	return b
}

func (b *backlog) add(r finished) {
	select {
	case b.records <- r:
	default:
		b.dropped.Add(1)
	}
}

func (b *backlog) drain() {
	close(b.stop)
	<-b.done
}
