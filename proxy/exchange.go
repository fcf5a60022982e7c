package proxy

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	"waitscope/internal/admit/access"
)

// exchange is one request on its way through the proxy.
type exchange struct {
	proxy   *Proxy
	request *http.Request
	id      string
	path    string // cleaned
	row     access.Row
	key     Key // nil without one

	ctx    context.Context
	cancel context.CancelCauseFunc // with a *failure
	client peer
	meter  meter
	entry  entry

	charge     func(tokens int64, estimated bool) // set once the key has admitted the request
	freeSlot   func()                             // set once the gate has admitted it
	silence    *time.Timer                        // nil without a reply timeout
	hidesSlots bool
	hidesUsage bool
}

func (p *Proxy) newExchange(w http.ResponseWriter, r *http.Request) *exchange {
	arrived := time.Now()
	x := &exchange{proxy: p, request: r, id: newID(), path: access.CleanPath(r.URL.Path)}
	x.row = p.table.Find(r.Method, x.path)
	x.ctx, x.cancel = context.WithCancelCause(r.Context())
	x.client.start(w, r, p.options.ClientTimeout)

	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	x.meter.start(arrived, x.row.Endpoint, identity{
		id: x.id, instance: p.options.Instance, method: r.Method, path: x.path, route: x.row.Pattern,
		model: x.row.Model(x.path), address: address, userAgent: r.UserAgent(),
		secure: r.TLS != nil, probe: x.row.Probe || isPreflight(r),
	})
	header := w.Header()
	header["X-Request-Id"], header["Via"] = []string{x.id}, []string{"1.1 waitscope"}
	p.allowOrigin(header, r)
	return x
}

func newID() string {
	var random [8]byte
	binary.BigEndian.PutUint64(random[:], rand.Uint64())
	return hex.EncodeToString(random[:])
}

// serve takes the request from its key to the end of its reply.
func (x *exchange) serve() *failure {
	p := x.proxy
	if isPreflight(x.request) {
		return x.answerPreflight()
	}
	role, refusal := x.authorize()
	if refusal != nil {
		return refusal
	}
	if x.row.Probe && !role.Reaches(access.Client) {
		return x.answerProbe()
	}
	if refusal := p.ledger.open(x); refusal != nil {
		return refusal
	}
	if x.key != nil {
		defer context.AfterFunc(x.key.Lifetime(), func() { x.cancel(keyRevoked) })()
	}
	outgoing := x.outgoing()
	if x.row.Endpoint == nil {
		return x.forward(outgoing, &clientBody{exchange: x})
	}
	return x.infer(outgoing)
}

// cause returns why the request was interrupted from outside, or else the fault that was noticed,
// which may be only the echo of such an interruption.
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
	if fault != nil {
		fault = x.cause(fault)
	}
	broken := fault != nil && (x.client.status != 0 || fault.reply.Status == 0)
	if fault != nil && !broken {
		x.client.refuse(&fault.reply)
	}
	x.cancel(nil)
	x.emit(fault)
	if reusable := x.client.release(broken); !reusable && x.request.Context().Value(http.ServerContextKey) != nil {
		panic(http.ErrAbortHandler) // how a handler closes the connection without ending the reply
	}
}

func (x *exchange) emit(fault *failure) {
	p := x.proxy
	defer p.ledger.closed(x)
	defer p.survive()
	known := x.leave()
	var tokens int64
	var estimated bool
	charge := func() {
		if x.charge != nil {
			x.charge(tokens, estimated)
			x.charge = nil
		}
	}
	defer charge() // the key's count of open requests must fall whatever happens here
	record := x.meter.conclude(known, x.client.status, fault)
	if record.ChargedTokens != nil {
		tokens, estimated = *record.ChargedTokens, record.ChargeSource == SourceEstimated
	}
	charge()
	if p.options.OnRecord != nil {
		p.options.OnRecord(record)
	}
}

// leave frees the gate's slot only after the ledger's, or the next request would seem to queue in
// the server behind this one.
func (x *exchange) leave() hindsight {
	if x.freeSlot != nil {
		defer x.freeSlot()
	}
	return x.proxy.ledger.leave(&x.entry)
}

const maxTextBytes = 256

// clip bounds a client's text for a Record, and lets go of the larger string it may be part of.
func clip(text string) string {
	if len(text) > maxTextBytes {
		text = strings.Clone(text[:maxTextBytes])
	}
	return strings.ToValidUTF8(text, "?")
}
