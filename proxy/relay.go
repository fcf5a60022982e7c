package proxy

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"waitscope/internal/forward/upstream"
	"waitscope/internal/measure/dialect"
)

const (
	eventBuffer = 1 << 10 // enough for a token event; each open stream holds one
	bulkBuffer  = 64 << 10

	// Servers write a plain reply's headers and its body one after the other. If the body follows
	// within this time, the headers leave with it and can carry the breakdown.
	bodyPatience = 5 * time.Millisecond
)

var bulkBuffers = sync.Pool{New: func() any { return new([bulkBuffer]byte) }}

// relay passes the reply to the client.
func (x *exchange) relay(conn *upstream.Conn, reply *http.Response) *failure {
	if x.row.Endpoint != nil {
		x.observeHeaders(reply)
	}
	var filter *dialect.UsageFilter
	if x.hidesUsage && dialect.IsStream(reply.Header) {
		filter = new(dialect.UsageFilter)
	}
	var early []byte
	if x.keepAlive.hasCommitted() {
		x.client.status = reply.StatusCode
		if !x.keepAlive.fits(reply) {
			return x.relayLateError(reply)
		}
	} else {
		early = x.beginReply(conn, reply, filter != nil)
	}
	defer context.AfterFunc(x.ctx, x.client.cutWrites)()
	x.silence.pause()
	if len(early) > 0 || !conn.HasArrived() {
		if fault := x.client.send(early); fault != nil {
			return fault
		}
	}
	x.silence.resume()
	size, fault := x.copyBody(reply.Body, filter)
	switch {
	case fault != nil:
		return fault
	case reply.Body != http.NoBody && size+int64(len(early)) < reply.ContentLength:
		return replyBroke
	case reply.ContentLength < 0 && len(reply.TransferEncoding) == 0 && x.meter.cutShort():
		return replyBroke // the body ends with the connection, so only its content shows the cut
	}
	for name, values := range reply.Trailer {
		x.client.w.Header()[http.TrailerPrefix+name] = values
	}
	return nil
}

// beginReply sets the headers, and returns what it has read of the body meanwhile.
func (x *exchange) beginReply(conn *upstream.Conn, reply *http.Response, filtered bool) (early []byte) {
	x.copyReplyHeader(reply.Header)
	if x.row.Endpoint != nil && reply.ContentLength > 0 && reply.ContentLength <= bulkBuffer && !dialect.IsStream(reply.Header) {
		early = x.readWithHeaders(conn, reply)
	}
	if filtered {
		delete(x.client.w.Header(), "Content-Length")
	}
	x.client.begin(reply.StatusCode)
	x.keepAlive.noteReply(reply)
	return early
}

// readWithHeaders returns as much of a short body as has come. If that is all, it sets Server-Timing.
func (x *exchange) readWithHeaders(conn *upstream.Conn, reply *http.Response) []byte {
	body := make([]byte, reply.ContentLength)
	body = body[:conn.ReadArrived(reply, body, bodyPatience)]
	if len(body) > 0 {
		now := time.Now()
		x.observeBody(body, now, now)
	}
	if int64(len(body)) == reply.ContentLength {
		x.setServerTiming()
	}
	return body
}

// copyBody writes each piece as it is read, and measures it afterwards.
func (x *exchange) copyBody(body io.Reader, filter *dialect.UsageFilter) (size int64, fault *failure) {
	buffer := make([]byte, eventBuffer)
	var bulk *[bulkBuffer]byte
	defer func() {
		if bulk != nil {
			bulkBuffers.Put(bulk)
		}
	}()
	for {
		into := buffer
		if bulk != nil {
			into = bulk[:]
		}
		x.keepAlive.resume()
		n, err := body.Read(into)
		x.keepAlive.pause()
		size += int64(n)
		if n > 0 {
			if fault := x.passPiece(into[:n], filter); fault != nil {
				return size, fault
			}
		}
		switch {
		case err == io.EOF && filter != nil:
			return size, x.client.send(filter.Rest())
		case err == io.EOF:
			return size, nil
		case err != nil:
			_ = x.client.send(nil) // the headers, if they have not left yet
			return size, replyBroke
		case bulk == nil && n == eventBuffer:
			bulk = bulkBuffers.Get().(*[bulkBuffer]byte)
		case bulk != nil && n < eventBuffer:
			bulkBuffers.Put(bulk)
			bulk = nil
		}
	}
}

func (x *exchange) passPiece(piece []byte, filter *dialect.UsageFilter) *failure {
	x.silence.pause()
	defer x.silence.resume()
	read, out := time.Now(), piece
	if filter != nil {
		out = filter.Filter(piece)
	}
	fault := x.client.send(out)
	x.keepAlive.noteSent(out, read)
	if x.row.Endpoint == nil {
		return fault
	}
	if fault != nil {
		piece = nil // the client never got it, but the time spent trying counts
	}
	x.observeBody(piece, read, time.Now())
	return fault
}

func (x *exchange) observeHeaders(reply *http.Response) {
	defer x.proxy.survive()
	x.noteSent()
	x.meter.readHeaders(reply)
	if reply.StatusCode < http.StatusMultipleChoices {
		x.placement.Load().noteHeaders()
	}
	x.pinHeaders(reply.Header)
	if x.routed != nil && reply.StatusCode == http.StatusNotFound { // it may have lost the model
		x.backend.catalog.lookUpIfOlder(0)
	}
}

func (x *exchange) observeBody(piece []byte, read, written time.Time) {
	defer x.proxy.survive()
	succeeding, firstOutput := x.meter.readBody(piece, read, written)
	if firstOutput {
		placed := x.placement.Load()
		placed.noteOutput(x.meter.prompt(placed.modelKey()), x.meter.arrived, read)
		x.routeStarted(read)
	}
	if !x.pinned {
		x.pinResponse()
	}
	if notify := x.backend.settings.Load().OnOutput; succeeding && notify != nil {
		notify()
	}
	if succeeding && x.policy.OnOutput != nil {
		x.policy.OnOutput()
	}
}
