package telemetry

import "sync/atomic"

const maxBacklog = 8192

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
		for {
			select {
			case r := <-b.records:
				write(r)
			case <-b.stop:
				for range len(b.records) {
					write(<-b.records)
				}
				return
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
