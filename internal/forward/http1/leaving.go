package http1

import (
	"errors"
	"os"
	"sync"
	"time"
)

// leaving notices that a client has left while its request is served. That takes a read, since a client that
// has sent a further request still wants its replies. Where the system tells of a hang-up, the read waits for that.
type leaving struct {
	mu      sync.Mutex
	likely  bool // the client has hung up, or we would not be told
	due     bool // the request's body has been read, and its reply has not ended
	reading chan struct{}
}

func (in *input) suspectLeaving() { in.changeLeaving(&in.leaving.likely) }

func (in *input) watchLeaving() { in.changeLeaving(&in.leaving.due) }

func (in *input) changeLeaving(condition *bool) {
	l := &in.leaving
	l.mu.Lock()
	defer l.mu.Unlock()
	*condition = true
	if l.likely && l.due && l.reading == nil {
		l.reading = make(chan struct{})
		go in.readAhead(l.reading)
	}
}

func (in *input) readAhead(done chan<- struct{}) {
	defer close(done)
	n, err := in.conn.stream.Read(in.early[:])
	in.hasEarly = n > 0
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		in.cancel()
	}
}

// endRequest may leave a read deadline that has passed.
func (in *input) endRequest() {
	l := &in.leaving
	l.mu.Lock()
	reading := l.reading
	l.due, l.reading = false, nil
	l.mu.Unlock()
	if reading != nil {
		_ = in.conn.stream.SetReadDeadline(time.Unix(1, 0))
		<-reading
	}
	in.cancel = nil
}
