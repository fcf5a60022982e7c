package proxy

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"waitscope/internal/forward/apierror"
	"waitscope/internal/forward/socket"
)

// A client that writes all of its request before it reads would see a reset instead of an early
// reply, so what is left of the body is read and dropped for this long.
const drainTime = 2 * time.Second

// Each byte of a body earns its sender this much waiting, up to the client timeout. So a sender may
// pause, but one that dribbles under 100 bytes a second runs out of time like one that has stopped.
const creditPerByte = 10 * time.Millisecond

// clientConn is the connection to the client, with deadlines that apply only while we wait for it.
// Errors from setting a deadline are ignored: the next read or write tells more.
type clientConn struct {
	w           http.ResponseWriter
	control     http.ResponseController
	request     *http.Request
	chunks      *socket.Chunks // nil unless a stream is under way
	timeout     time.Duration
	multiplexed bool
	committed   bool // the reply's headers can no longer change
	status      int  // the one for the Record; 0 until there is one
	flushed     bool
	hijacked    bool // the connection is no longer the HTTP server's
	uploader    sync.WaitGroup
	credit      time.Duration // how long the next read may wait
	writeSet    time.Time     // when the write deadline was last moved

	mu         sync.Mutex
	readBy     time.Time // the deadline of a read that has not succeeded yet
	writeBy    time.Time
	bodyDone   bool
	writeStuck bool
	cut        bool // a write must not wait any more
	released   bool
}

func (c *clientConn) start(w http.ResponseWriter, r *http.Request, timeout time.Duration) {
	c.w, c.control, c.request, c.timeout = w, *http.NewResponseController(w), r, timeout
	c.credit = timeout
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
	c.closeIfUploading()
	c.committed, c.status = true, status
	c.w.WriteHeader(status)
}

// closeIfUploading keeps the unread rest of a body from being taken for the next request.
func (c *clientConn) closeIfUploading() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.bodyDone && !c.multiplexed && c.w.Header().Get("Content-Length") == "" {
		c.w.Header().Set("Connection", "close")
	}
}

// send writes and flushes p.
func (c *clientConn) send(p []byte, now time.Time) *failure {
	c.moveWriteDeadline(now)
	err := c.write(p)
	if c.multiplexed { // there a deadline ends the stream even while nothing is being written
		c.writeSet = time.Time{}
		_ = c.control.SetWriteDeadline(time.Time{})
	}
	if err == nil || errors.Is(err, http.ErrNotSupported) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeStuck = errors.Is(err, os.ErrDeadlineExceeded) && !time.Now().Before(c.writeBy) // and not merely cut
	return clientLeft
}

func (c *clientConn) write(p []byte) error {
	if c.chunks.Takes(p) {
		return c.chunks.Write(p)
	}
	if len(p) > 0 {
		if _, err := c.w.Write(p); err != nil {
			return err
		}
	}
	err := c.control.Flush()
	if err == nil && !c.flushed {
		c.flushed, c.chunks = true, socket.ChunksOf(c.request, c.status, c.w.Header())
	}
	return err
}

// moveWriteDeadline does so only now and then, since moving it for each token has a cost.
func (c *clientConn) moveWriteDeadline(now time.Time) {
	slack := c.timeout / 16
	if now.Sub(c.writeSet) < slack {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeSet, c.writeBy = now, now.Add(c.timeout+slack)
	if !c.cut {
		_ = c.control.SetWriteDeadline(c.writeBy)
	}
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
	return c.send(body, time.Now())
}

func (c *clientConn) refuse(reply *apierror.Error) {
	c.committed, c.status = true, reply.Status
	reply.Write(c.w)
	_ = c.send(nil, time.Now())
}

// release stops all use of the connection, and reports whether the HTTP server may carry on with it.
func (c *clientConn) release(broken bool) (reusable bool) {
	// A reply of unknown length ends only when the handler returns, so it cannot wait for a drain.
	drains := !broken && c.w.Header().Get("Content-Length") != ""
	if !broken && !c.hijacked {
		c.moveWriteDeadline(time.Now())
	}
	c.mu.Lock()
	c.released = true
	uploading := !c.bodyDone
	if uploading {
		deadline := time.Now()
		if drains {
			deadline = deadline.Add(drainTime)
		}
		_ = c.control.SetReadDeadline(deadline)
	}
	c.mu.Unlock()
	c.uploader.Wait()
	if uploading && drains && !c.multiplexed {
		_, err := io.Copy(io.Discard, c.request.Body)
		return err == nil
	}
	return !broken || c.hijacked
}
