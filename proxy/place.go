package proxy

import (
	"cmp"
	"errors"
	"time"

	"waitscope/internal/admit/gate"
	"waitscope/internal/forward/upstream"
)

// maxConnectFailures ends a request for a server that passes its checks and still refuses connections.
const maxConnectFailures = 100

// placeAndConnect binds an inference request to a server that it can reach. Nothing has been sent
// until then, so a request whose server is gone can go to another, or wait for it to return.
func (x *exchange) placeAndConnect() (*upstream.Conn, *failure) {
	asked := x.asked()
	if x.policy.Gate == nil {
		if !x.take(x.proxy.backends()[0].place(asked.model, nil), "") {
			return nil, noServer
		}
		return x.connect()
	}
	to, refusal := x.findDestination(asked)
	if refusal != nil {
		return nil, refusal
	}
	if refusal := x.refuseUnavailable(to); refusal != nil {
		return nil, refusal
	}
	x.enterGate(to, cmp.Or(asked.model, to.model))
	for failures := 1; ; failures++ {
		if fault := x.awaitGate(); fault != nil {
			return nil, fault
		}
		conn, fault := x.connect()
		if fault == nil || x.ctx.Err() != nil || !x.backend.health.isWatched() || failures == maxConnectFailures {
			return conn, fault
		}
		x.giveUpPlace()
		if refusal := x.refuseUnavailable(to); refusal != nil && !x.pass.Waited() {
			return nil, refusal
		}
		x.meter.noteGated()
		x.pass.Requeue()
	}
}

// refuseUnavailable turns a newcomer away at once if there are several servers and none of its own
// is up. In front of one server, it waits.
func (x *exchange) refuseUnavailable(to destination) *failure {
	servers := x.proxy.backends()
	if len(servers) == 1 {
		return nil
	}
	return to.among(servers).unavailable()
}

// asked adds what the query says to what the body does.
func (x *exchange) asked() requestFacts {
	asked := x.meter.asked()
	if asked.model == "" && x.request.URL.RawQuery != "" {
		asked.model = x.modelInQuery()
	}
	return asked
}

func (x *exchange) modelInQuery() string {
	query := x.request.URL.Query()
	return cmp.Or(query.Get("model"), query.Get("model_name"))
}

func (x *exchange) enterGate(to destination, model string) {
	request := gate.Request{Lane: to.lane(), Place: func(now time.Time) gate.Answer { return x.offer(to, model, now) }}
	if x.key != nil {
		request.Key, request.Priority = x.key.Name(), x.key.Priority()
	}
	x.meter.noteGated()
	x.pass = x.proxy.gate.Enter(request)
}

func (x *exchange) awaitGate() *failure {
	x.keepAlive.resume()
	err := x.pass.Wait(x.ctx)
	x.keepAlive.pause()
	switch {
	case errors.Is(err, gate.ErrFull):
		return busy("gate_full", "Too many requests are waiting for the model server, most of them with this key (see --gate-max-waiting).")
	case errors.Is(err, gate.ErrTooLong):
		return busy("gate_timeout", "No slot of the model server came free in time (see --gate-max-wait).")
	case err != nil:
		return clientLeft
	}
	x.meter.noteAdmitted()
	return x.checkBudget()
}

// take reports whether there is a placement.
func (x *exchange) take(placed *placement, reason string) bool {
	if placed == nil {
		return false
	}
	placed.reason, x.backend = reason, placed.backend
	x.placement.Store(placed)
	if notify := x.backend.settings.Load().OnInference; notify != nil {
		notify()
	}
	return true
}

func (x *exchange) giveUpPlace() {
	x.placement.Swap(nil).leave(replyFacts{})
	x.routeEnded(nil)
	x.backend, x.failedOver = nil, true
}

// connect returns a connection to the chosen server.
func (x *exchange) connect() (*upstream.Conn, *failure) {
	server := x.backend
	x.keepAlive.resume()
	conn, err := server.client.Load().Connect(x.ctx)
	x.keepAlive.pause()
	if err == nil {
		return conn, nil
	}
	if x.ctx.Err() == nil {
		server.health.doubt(true)
		if notify := server.settings.Load().OnUnreachable; notify != nil {
			notify()
		}
	}
	return nil, x.serverFailed(err)
}
