package proxy

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"waitscope/internal/admit/access"
	"waitscope/internal/admit/gate"
	"waitscope/internal/admit/route"
)

// exchange is one request on its way through the proxy.
type exchange struct {
	proxy   *Proxy
	policy  *policy
	request *http.Request
	id      string
	path    string // cleaned
	row     access.Row
	key     Key // nil without one

	ctx    context.Context
	cancel context.CancelCauseFunc // with a *failure
	client clientConn
	meter  meter

	backend   *backend                  // nil until one is chosen
	placement atomic.Pointer[placement] // nil until then, and for all but inference
	inFlight  atomic.Bool               // it is an inference request that the totals count

	charge     func(tokens int64, estimated bool) // set once the key has admitted the request
	pass       *gate.Pass                         // set once it has been to the gate
	routed     *route.Request                     // set once the router has been asked
	failedOver bool
	pinned     bool          // its reply has no id that is still to be noted
	silence    *silenceTimer // nil without a reply timeout
	keepAlive  *keepAlive    // nil without that option
	hidesSlots bool
	hidesUsage bool
}

func (p *Proxy) newExchange(w http.ResponseWriter, r *http.Request) *exchange {
	arrived := time.Now()
	x := &exchange{proxy: p, policy: p.policy.Load(), request: r, id: newID(), path: access.CleanPath(r.URL.Path)}
	x.row = x.policy.findRow(r.Method, x.path)
	x.ctx, x.cancel = context.WithCancelCause(r.Context())
	x.client.start(w, r, x.policy.ClientTimeout)

	x.meter.start(arrived, x.row.Endpoint, identity{
		id: x.id, instance: x.policy.Instance, method: r.Method, path: x.path, route: x.row.Pattern,
		model: x.row.Model(x.path), address: x.policy.clientAddress(r), userAgent: r.UserAgent(),
		secure: r.TLS != nil, probe: x.row.Probe || isPreflight(r) || x.asksForStatus(),
	})
	header := w.Header()
	header["X-Request-Id"], header["Via"] = []string{x.id}, []string{"1.1 waitscope"}
	x.policy.allowOrigin(header, r)
	return x
}

func newID() string {
	var random [8]byte
	binary.BigEndian.PutUint64(random[:], rand.Uint64())
	return hex.EncodeToString(random[:])
}

// serve takes the request from its key to the end of its reply.
func (x *exchange) serve() *failure {
	if isPreflight(x.request) {
		return x.answerPreflight()
	}
	role, refusal := x.authorize()
	if refusal != nil {
		return refusal
	}
	if x.asksForStatus() {
		return x.answerJSON(x.policy.Status())
	}
	if x.row.Probe && !role.Reaches(access.Client) {
		return x.answerProbe()
	}
	if refusal := x.proxy.open.add(x); refusal != nil {
		return refusal
	}
	if x.key != nil {
		defer context.AfterFunc(x.key.Lifetime(), func() { x.cancel(keyRevoked) })()
	}
	outgoing := x.outgoing()
	if x.row.Endpoint == nil {
		return x.passThrough(outgoing)
	}
	x.keepAlive = x.startKeepAlive()
	return x.infer(outgoing)
}

// cause returns why the request ended early. A cancellation also makes reads and writes fail, so
// its reason comes before the fault that was noticed.
func (x *exchange) cause(noticed *failure) *failure {
	// Go cancels the context when a deadline passes, just as when the client leaves.
	if stalled := x.client.stalled(); stalled != nil {
		return stalled
	}
	if x.ctx.Err() == nil {
		return noticed
	}
	if cause, ok := errors.AsType[*failure](context.Cause(x.ctx)); ok {
		return cause
	}
	return clientLeft
}

// finish tells the client of a fault, emits the Record, and leaves the connection fit for the next
// request or else breaks it.
func (x *exchange) finish(fault *failure) {
	x.keepAlive.stop()
	if fault != nil {
		fault = x.cause(fault)
	}
	broken := fault != nil && (x.client.committed || fault.reply.Status == 0)
	if fault != nil && !broken {
		x.client.refuse(x.told(fault))
	}
	if broken && fault.reply.Status != 0 {
		broken = !x.keepAlive.tell(x.told(fault))
	}
	x.cancel(nil)
	x.emit(fault)
	if reusable := x.client.release(broken); !reusable && x.request.Context().Value(http.ServerContextKey) != nil {
		panic(http.ErrAbortHandler) // how a handler closes the connection without ending the reply
	}
}

const maxTextBytes = 256

// clip bounds a client's text for a Record, and lets go of the larger string it may be part of.
func clip(text string) string {
	if len(text) > maxTextBytes {
		text = strings.Clone(text[:maxTextBytes])
	}
	return strings.ToValidUTF8(text, "?")
}
