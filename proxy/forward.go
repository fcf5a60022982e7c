package proxy

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"waitscope/internal/forward/upstream"
)

// A body up to this size that has already arrived is sent in one write, with no goroutine.
const smallBody = 4 << 10

// forward sends the request to the server, once, and passes the reply on.
func (x *exchange) forward(outgoing *http.Request, body io.Reader) *failure {
	server := x.backend
	server.direct(outgoing)
	whole, fault := x.attachBody(outgoing, body)
	if fault != nil {
		return fault
	}
	conn, err := server.client.Connect(x.ctx)
	if err != nil {
		return x.serverFailed(err)
	}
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
		_ = conn.Send(outgoing)
	} else {
		x.client.uploader.Go(func() { _ = conn.Send(outgoing) })
	}
	reply, err := conn.Receive(outgoing) // its body is never closed, which would read it to the end
	if err != nil {
		return x.serverFailed(err)
	}
	if reply.StatusCode == http.StatusSwitchingProtocols {
		return x.tunnel(conn, outgoing, reply)
	}
	if reply.StatusCode == http.StatusUnauthorized {
		server.keyWarnings.Do(func() { x.proxy.log.Warn("the model server refused our key; set WAITSCOPE_UPSTREAM_KEY to its key") })
	}
	removeHopByHop(reply.Header)
	if x.hidesSlots && reply.StatusCode < http.StatusBadRequest {
		x.client.w.Header().Set("Content-Type", "application/json")
		return x.client.answer(reply.StatusCode, []byte("[]"))
	}
	fault = x.relay(conn, reply)
	if fault == nil {
		passed = reply
	}
	return fault
}

// attachBody gives the outgoing request its body, and reports whether all of that is at hand.
func (x *exchange) attachBody(outgoing *http.Request, body io.Reader) (whole bool, fault *failure) {
	if length := outgoing.ContentLength; length >= 0 && length <= smallBody {
		arrived := make([]byte, length)
		n, err := body.Read(arrived)
		if err != nil && err != io.EOF {
			return false, clientLeft
		}
		if n == len(arrived) {
			if n > 0 {
				outgoing.Body = io.NopCloser(bytes.NewReader(arrived))
			}
			return true, nil
		}
		body = io.MultiReader(bytes.NewReader(arrived[:n]), body)
	}
	outgoing.Body = &outgoingBody{exchange: x, source: body, left: outgoing.ContentLength}
	return false, nil
}

func (x *exchange) serverFailed(err error) *failure {
	fault := upstreamFailure(err)
	if x.ctx.Err() == nil {
		x.backend.failureWarnings.Do(func() { x.proxy.log.Warn(fault.reply.Message, "cause", err) })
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

// fetch makes a request of the proxy's own, and returns up to limit bytes of the reply.
func fetch(ctx context.Context, client *upstream.Client, request *http.Request, limit int64) (*http.Response, []byte, error) {
	conn, err := client.Connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer conn.Release(nil)
	defer context.AfterFunc(ctx, conn.Abort)()
	_ = conn.Send(request) // as in forward
	reply, err := conn.Receive(request)
	if err != nil {
		return nil, nil, err
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, limit))
	return reply, body, err
}
