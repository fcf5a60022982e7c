package proxy

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"waitscope/internal/forward/upstream"
)

// forward sends the request to the server, once, and passes the reply on.
func (x *exchange) forward(conn *upstream.Conn, outgoing *http.Request, body *heldBody) *failure {
	server := x.backend
	server.direct(outgoing)
	whole := x.attachBody(outgoing, body)
	var passed *http.Response // set once it has been read to its end
	stop := context.AfterFunc(x.ctx, conn.Abort)
	defer func() {
		if !stop() {
			passed = nil
		}
		conn.Release(passed)
	}()
	x.silence = startSilenceTimer(x.policy.ReplyTimeout, func() { x.cancel(serverSilent) })
	defer x.silence.pause()

	// A failed write is not the end: the server may have answered early and closed, and if it has
	// not, Receive fails too.
	if whole {
		x.noteSent()
		_ = conn.SendWhole(outgoing)
		outgoing.Body = nil // so that a long reply does not keep its prompt
	} else {
		x.client.uploader.Go(func() { _ = conn.Send(outgoing) })
	}
	x.client.watchReading() // now, while the server works
	x.keepAlive.resume()
	reply, err := conn.Receive(outgoing) // its body is never closed, which would read it to the end
	x.keepAlive.pause()
	if err != nil {
		return x.serverFailed(err)
	}
	server.health.noteAnswer()
	if reply.StatusCode == http.StatusSwitchingProtocols {
		return x.tunnel(conn, outgoing, reply)
	}
	if whole {
		outgoing.Header = nil // it has been sent, and would cost each open stream a kilobyte
	}
	if reply.StatusCode == http.StatusUnauthorized {
		server.keyWarnings.Do(func() {
			x.proxy.log.Warn("the model server refused our key; set WAITSCOPE_UPSTREAM_KEY to its key", "server", server.name)
		})
	}
	removeHopByHop(reply.Header)
	if x.hidesSlots && reply.StatusCode < http.StatusBadRequest {
		x.client.w.Header().Set("Content-Type", "application/json")
		return x.client.answer(reply.StatusCode, []byte("[]"))
	}
	fault := x.relay(conn, reply)
	if fault == nil {
		passed = reply
	}
	return fault
}

// attachBody gives the outgoing request its body, and reports whether that is small and at hand, so
// that it can be sent in one write, with no goroutine.
func (x *exchange) attachBody(outgoing *http.Request, body *heldBody) (small bool) {
	if body.whole {
		outgoing.ContentLength, outgoing.TransferEncoding = body.size, nil
	}
	if !body.whole || body.size > smallBody {
		outgoing.Body = &outgoingBody{exchange: x, source: body.reader(), left: outgoing.ContentLength}
		return false
	}
	if body.size > 0 {
		outgoing.Body = io.NopCloser(bytes.NewReader(body.joined()))
	}
	body.blocks = nil
	body.release()
	return true
}

func (x *exchange) serverFailed(err error) *failure {
	fault := upstreamFailure(err)
	if x.ctx.Err() == nil {
		x.backend.failureWarnings.Do(func() { x.proxy.log.Warn(fault.reply.Message, "server", x.backend.name, "cause", err) })
	}
	return fault
}

// noteSent may be called more than once, from the upload and from an early reply.
func (x *exchange) noteSent() {
	if x.row.Endpoint == nil {
		return
	}
	defer x.proxy.survive()
	now := time.Now()
	first := x.meter.noteSent(now)
	if first {
		x.placement.Load().noteSent(x.meter.asked(), now)
	}
}
