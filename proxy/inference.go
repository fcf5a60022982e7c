package proxy

import (
	"net/http"
	"time"

	"waitscope/internal/measure/dialect"
)

// infer takes an inference request past its key's limits, reads it, places it and forwards it.
func (x *exchange) infer(outgoing *http.Request) *failure {
	if refusal := x.admit(); refusal != nil {
		return refusal
	}
	x.noteArrival(outgoing.Header)
	outgoing.Header["Accept-Encoding"] = []string{"identity"}

	body := x.newHeldBody()
	defer body.release()
	if fault := x.readBody(body); fault != nil {
		return fault
	}
	conn, fault := x.placeAndConnect()
	if fault != nil {
		return fault
	}
	if body.whole && x.asksUsage(x.backend) {
		changed, asked := x.meter.askForUsage(body.joined())
		body.replace(changed)
		x.hidesUsage = asked
	}
	return x.forward(conn, outgoing, body)
}

// readBody holds the body in memory where that is needed, and otherwise leaves it to pass as it comes.
func (x *exchange) readBody(body *heldBody) *failure {
	gated := x.policy.Gate != nil
	if !gated && !x.asksUsage(x.proxy.backends()[0]) {
		return body.peek()
	}
	// Go notices that a client has left only once its body is read, so that comes before the gate.
	fault := body.fill()
	if fault == noRoomToHold && !gated {
		return nil // usage is not worth a refusal
	}
	if fault == nil && body.size <= dialect.MaxFormBytes {
		x.meter.readForm(body.joined())
	}
	return fault
}

func (x *exchange) asksUsage(server *backend) bool {
	return x.policy.RequestUsage && x.row.Endpoint.TakesUsageOption() && !server.view.Load().StatesUsage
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
	found := arrival{servers: x.proxy.backends()}
	for _, server := range found.servers {
		found.views = append(found.views, server.view.Load())
	}
	found.inFlight, found.gateWaiting = x.proxy.totals.arrive()
	x.inFlight.Store(true)
	x.meter.setArrival(found, x.request.Header)
	if x.policy.OnInference != nil {
		x.policy.OnInference()
	}
	if x.policy.StartSpan != nil {
		x.meter.setSpan(x.policy.StartSpan(outgoing))
	}
}
