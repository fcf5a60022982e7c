package proxy

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"time"

	"waitscope/internal/admit/gate"
)

func (p *Proxy) newGate(options GateOptions) *gate.Gate {
	capacity := func(lane string) int { return cmp.Or(options.MaxConcurrent, p.ledger.server.Load().slots(lane)) }
	return gate.New(gate.Options{
		Capacity:   capacity,
		MaxWaiting: cmp.Or(options.MaxWaiting, 1000),
		MaxWait:    cmp.Or(options.MaxWait, 10*time.Minute),
		OnWaiting:  p.ledger.setGateWaiting,
	})
}

// infer takes an inference request past its key's limits and the gate, and forwards it.
func (x *exchange) infer(outgoing *http.Request) *failure {
	p := x.proxy
	if refusal := x.admit(); refusal != nil {
		return refusal
	}
	x.noteArrival(outgoing.Header)
	outgoing.Header["Accept-Encoding"] = []string{"identity"}

	var body io.Reader = &clientBody{exchange: x}
	asksUsage := p.options.RequestUsage && x.row.Endpoint.TakesUsageOption() && !p.ledger.server.Load().StatesUsage
	if p.gate == nil && !asksUsage {
		return x.forward(outgoing, body)
	}
	// Go notices that a client has left only once its body is read, so that comes before the gate.
	held, fault := x.hold(body)
	defer held.release()
	switch {
	case fault == noRoomToHold && p.gate == nil:
		return x.forward(outgoing, io.MultiReader(held, body)) // usage is not worth a refusal
	case fault != nil:
		return fault
	}
	if asksUsage {
		held.bytes, x.hidesUsage = x.meter.askForUsage(held.bytes)
	}
	outgoing.ContentLength, outgoing.TransferEncoding = int64(len(held.bytes)), nil
	if p.gate != nil {
		if x.freeSlot, fault = x.passGate(); fault != nil {
			return fault
		}
	}
	return x.forward(outgoing, held)
}

func (x *exchange) admit() *failure {
	if x.request.ContentLength > x.proxy.options.MaxBodyBytes {
		return x.bodyTooLarge()
	}
	if x.key == nil {
		return nil
	}
	var err error
	if x.charge, err = x.key.Admit(); err == nil {
		return nil
	}
	x.charge = nil
	refusal := refusedBy(err, http.StatusTooManyRequests, "rate_limit_exceeded")
	// The official clients ignore a longer Retry-After, and would try again at once.
	if refusal.reply.RetryAfter > time.Minute {
		x.client.w.Header().Set("X-Should-Retry", "false")
	}
	return refusal
}

func (x *exchange) bodyTooLarge() *failure {
	return fail(OutcomeRejected, http.StatusRequestEntityTooLarge, "request_too_large",
		"The request is larger than the proxy's limit of %d bytes (see --max-body-mb).", x.proxy.options.MaxBodyBytes)
}

func (x *exchange) noteArrival(outgoing http.Header) {
	options := &x.proxy.options
	defer x.proxy.survive()
	x.meter.setArrival(x.proxy.ledger.arrive(&x.entry))
	if options.OnInference != nil {
		options.OnInference()
	}
	if options.StartSpan != nil {
		x.meter.setSpan(options.StartSpan(outgoing))
	}
}

func (x *exchange) passGate() (release func(), fault *failure) {
	p := x.proxy
	var lane, name string
	var priority int
	if p.options.Gate.MaxConcurrent == 0 {
		model, _ := x.meter.asked()
		lane = p.ledger.server.Load().lane(model)
	}
	if x.key != nil {
		name, priority = x.key.Name(), x.key.Priority()
	}
	x.meter.noteGated()
	release, err := p.gate.Enter(x.ctx, lane, name, priority)
	switch {
	case errors.Is(err, gate.ErrFull):
		return nil, busy("gate_full", "Too many requests are waiting for the model server, most of them with this key (see --gate-max-waiting).")
	case errors.Is(err, gate.ErrTooLong):
		return nil, busy("gate_timeout", "No slot of the model server came free in time (see --gate-max-wait).")
	case err != nil:
		return nil, clientLeft
	}
	x.meter.noteAdmitted()
	return release, nil
}
