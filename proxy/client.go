package proxy

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"waitscope/internal/forward/apierror"
)

// Each byte of a body earns its sender this much waiting, up to the client timeout. So a sender may
// pause, but one that dribbles under 100 bytes a second runs out of time like one that has stopped.
const creditPerByte = 10 * time.Millisecond

// clientConn is the connection to the client, with deadlines that apply only while we wait for it.
// Errors from setting a deadline are ignored: the next read or write tells more.
type clientConn struct {
	w           http.ResponseWriter
	control     http.ResponseController
	request     *http.Request
	own         ownConn // nil under net/http's server
	timeout     time.Duration
	multiplexed bool
	committed   bool // the reply's headers can no longer change
	status      int  // the one for the Record; 0 until there is one
	hijacked    bool // the connection is no longer the HTTP server's
	uploader    sync.WaitGroup
	credit      time.Duration // how long the next read may wait
	writes      atomic.Uint64 // odd while one is under way

	mu         sync.Mutex
	readBy     time.Time // the deadline of a read that has not succeeded yet
	reading    readingWatch
	bodyDone   bool
	writeStuck bool
	cut        bool // a write must not wait any more
	released   bool
}

// ownConn is what our own HTTP server can tell of a connection.
type ownConn interface {
	Unsent() int
	HasArrived() bool
}

func (c *clientConn) start(w http.ResponseWriter, r *http.Request, timeout time.Duration) {
	c.w, c.control, c.request, c.timeout = w, *http.NewResponseController(w), r, timeout
	c.credit = timeout
	c.own, _ = w.(ownConn)
	c.multiplexed, c.bodyDone = r.ProtoMajor > 1, r.ContentLength == 0 || r.Body == nil
	// Otherwise a reply that begins early closes the body under the upload, and cuts the stream.
	_ = c.control.EnableFullDuplex()
}

func (c *clientConn) read(p []byte) (int, error) {
	c.mu.Lock()
	done, released := c.bodyDone, c.released
	if !done && !released {
		c.readBy = time.Now().Add(c.credit)
		_ = c.control.SetReadDeadline(c.readBy)
	}
	c.mu.Unlock()
	if done {
		return 0, io.EOF
	} else if released {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := c.request.Body.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		c.credit = min(c.timeout, max(0, time.Until(c.readBy))+time.Duration(n)*creditPerByte)
		c.readBy = time.Time{}
	}
	c.bodyDone = err == io.EOF
	if c.bodyDone || c.multiplexed {
		_ = c.control.SetReadDeadline(time.Time{})
	}
	return n, err
}

// hasArrived reports whether more of the body is known to be at hand.
func (c *clientConn) hasArrived() bool { return c.own != nil && c.own.HasArrived() }

func (c *clientConn) isUploading() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.bodyDone
}

// stalled returns which deadline the client has met, if any.
func (c *clientConn) stalled() *failure {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.writeStuck:
		return stoppedReading
	case !c.readBy.IsZero() && !time.Now().Before(c.readBy):
		return stoppedSending
	}
	return nil
}

// begin sets the status. The headers leave with the first send.
func (c *clientConn) begin(status int) {
	// The unread rest of a body must not be taken for the next request.
	if c.isUploading() && !c.multiplexed && c.w.Header()["Content-Length"] == nil {
		c.w.Header().Set("Connection", "close")
	}
	c.committed, c.status = true, status
	c.w.WriteHeader(status)
}

// send writes and flushes p.
func (c *clientConn) send(p []byte) *failure {
	if c.writes.Load() == 0 {
		c.watchReading()
	}
	for {
		// Where the connection cannot tell what is unsent, only a finished write shows that the client reads.
		piece := p
		if c.own == nil {
			piece = p[:min(len(p), progressBytes)]
		}
		if err := c.write(piece); err != nil && !errors.Is(err, http.ErrNotSupported) {
			return clientLeft
		}
		if p = p[len(piece):]; len(p) == 0 {
			return nil
		}
	}
}

func (c *clientConn) write(p []byte) error {
	c.writes.Add(1)
	defer c.writes.Add(1)
	if len(p) > 0 {
		if _, err := c.w.Write(p); err != nil {
			return err
		}
	}
	return c.control.Flush()
}

// cutWrites ends a write that is waiting for the client, from any goroutine.
func (c *clientConn) cutWrites() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.released {
		c.cut = true
		_ = c.control.SetWriteDeadline(time.Now())
	}
}

// answer sends a whole reply of our own.
func (c *clientConn) answer(status int, body []byte) *failure {
	if status != http.StatusNoContent {
		setContentLength(c.w.Header(), len(body))
	}
	c.begin(status)
	return c.send(body)
}

func (c *clientConn) refuse(reply *apierror.Error) {
	c.committed, c.status = true, reply.Status
	_ = c.control.SetWriteDeadline(time.Now().Add(c.timeout))
	reply.Write(c.w)
	_ = c.control.Flush()
}
