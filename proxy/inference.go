package proxy

import (
	"errors"
	"net/http"
	"time"

	"waitscope/internal/admit/gate"
)

// infer takes an inference request past its key's limits, reads it, places it and forwards it.
func (x *exchange) infer(outgoing *http.Request) *failure {
	if refusal := x.admit(); refusal != nil {
		return refusal
	}
	x.noteArrival(outgoing.Header)
	outgoing.Header["Accept-Encoding"] = []string{"identity"}

	body, fault := x.readBody(outgoing)
	defer body.release()
	if fault != nil {
		return fault
	}
	if fault := x.place(); fault != nil {
		return fault
	}
	return x.forward(outgoing, body.reader())
}

// readBody holds the body in memory where that is needed, and otherwise leaves it to pass as it comes.
func (x *exchange) readBody(outgoing *http.Request) (*heldBody, *failure) {
	p := x.proxy
	body := x.newHeldBody()
	asksUsage := x.policy.RequestUsage && x.row.Endpoint.TakesUsageOption() && !p.backend.view.Load().StatesUsage
	if p.gate == nil && !asksUsage {
		return body, nil
	}
	// Go notices that a client has left only once its body is read, so that comes before the gate.
	switch fault := body.fill(); {
	case fault == noRoomToHold && p.gate == nil:
		return body, nil // usage is not worth a refusal
	case fault != nil:
		return body, fault
	}
	if asksUsage {
		body.bytes, x.hidesUsage = x.meter.askForUsage(body.bytes)
	}
	outgoing.ContentLength, outgoing.TransferEncoding = int64(len(body.bytes)), nil
	return body, nil
}

func (x *exchange) admit() *failure {
	if x.request.ContentLength > x.policy.MaxBodyBytes {
		return x.bodyTooLarge()
	}
	if x.key == nil {
		return nil
	}
	charge, err := x.key.Admit()
	if err == nil {
		x.charge = charge
		return nil
	}
	refusal := refusedBy(err, http.StatusTooManyRequests, "rate_limit_exceeded")
	// The official clients ignore a longer Retry-After, and would try again at once.
	if refusal.reply.RetryAfter > time.Minute {
		x.client.w.Header().Set("X-Should-Retry", "false")
	}
	return refusal
}

func (x *exchange) bodyTooLarge() *failure {
	return fail(OutcomeRejected, http.StatusRequestEntityTooLarge, "request_too_large",
		"The request is larger than the proxy's limit of %d bytes (see --max-body-mb).", x.policy.MaxBodyBytes)
}

func (x *exchange) noteArrival(outgoing http.Header) {
	defer x.proxy.survive()
	found := arrival{server: x.proxy.backend.view.Load()}
	found.inFlight, found.gateWaiting = x.proxy.totals.arrive()
	x.inFlight.Store(true)
	x.meter.setArrival(found)
	if x.policy.OnInference != nil {
		x.policy.OnInference()
	}
	if x.policy.StartSpan != nil {
		x.meter.setSpan(x.policy.StartSpan(outgoing))
	}
}

// place binds the request to a server, once the gate lets it.
func (x *exchange) place() *failure {
	p := x.proxy
	model := x.meter.asked().model
	request := gate.Request{Lane: modelKey(model), Place: func() bool { return x.take(p.backend.place(model, x.policy.Gate)) }}
	if p.gate == nil {
		request.Place()
		return nil
	}
	if x.key != nil {
		request.Key, request.Priority = x.key.Name(), x.key.Priority()
	}
	x.meter.noteGated()
	var err error
	x.leaveGate, err = p.gate.Enter(x.ctx, request)
	switch {
	case errors.Is(err, gate.ErrFull):
		return busy("gate_full", "Too many requests are waiting for the model server, most of them with this key (see --gate-max-waiting).")
	case errors.Is(err, gate.ErrTooLong):
		return busy("gate_timeout", "No slot of the model server came free in time (see --gate-max-wait).")
	case err != nil:
		return clientLeft
	}
	x.meter.noteAdmitted()
	return nil
}

// take reports whether there is a placement.
func (x *exchange) take(placed *placement) bool {
	if placed == nil {
		return false
	}
	x.backend = placed.backend
	x.placement.Store(placed)
	return true
}
