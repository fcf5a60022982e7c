package proxy

import (
	"cmp"
	"net/http"
	"strings"

	"waitscope/internal/admit/access"
	"waitscope/internal/measure/dialect"
)

// passThrough forwards a request that runs no model. Of several servers, it goes to the first that
// has its model or its state, and is up.
func (x *exchange) passThrough(outgoing *http.Request) *failure {
	if refusal := x.checkOwner(responseIn(x.path)); refusal != nil {
		return refusal
	}
	if outgoing.Header["Upgrade"] != nil { // a model runs behind it
		if refusal := x.admit(); refusal != nil {
			return refusal
		}
	}
	body := x.newHeldBody()
	defer body.release()
	servers, fault := x.serversFor(body)
	if servers == nil {
		return fault
	}
	for _, x.backend = range servers {
		conn, unreachable := x.connect()
		if unreachable == nil {
			x.forbidAutoload(outgoing)
			return x.forward(conn, outgoing, body)
		}
		fault = unreachable
	}
	return fault
}

// serversFor returns the servers to try, or none if the request has been answered or refused.
func (x *exchange) serversFor(body *heldBody) (fleet, *failure) {
	servers := x.proxy.backends()
	if len(servers) == 1 {
		if fault := body.peek(); fault != nil {
			return nil, fault
		}
		return servers, nil
	}
	if x.request.Header[upstreamHeader] == nil {
		if list := x.mergedList(servers); list != nil {
			return nil, x.answerJSON(list)
		}
	}
	asked, fault := x.readModel(body)
	if fault != nil {
		return nil, fault
	}
	to, fault := x.findDestination(asked)
	if fault != nil && to.model != "" && x.row.Role == access.Admin && x.request.Header[upstreamHeader] == nil {
		to.model, fault = "", nil // such as to pull a model that no server has yet
	}
	if fault != nil {
		return nil, fault
	}
	servers = to.among(servers).upFirst()
	if len(servers) == 0 {
		return nil, noServer
	}
	return servers, nil
}

// maxReadForModel keeps uploads, such as of a model's weights, out of memory.
const maxReadForModel = 1 << 20

func (x *exchange) readModel(body *heldBody) (requestFacts, *failure) {
	asked := requestFacts{model: cmp.Or(x.row.Model(x.path), x.modelInQuery())}
	if name, ok := strings.CutPrefix(x.path, "/v1/models/"); ok {
		asked.model = name
	}
	length := x.request.ContentLength
	if length == 0 || x.row.Role == access.Admin && (length < 0 || length > maxReadForModel) {
		return asked, nil
	}
	if fault := body.fill(); fault != nil {
		return asked, fault
	}
	request := dialect.NotInference.NewRequest(x.request.Header)
	for _, block := range body.blocks {
		request.Feed(block)
	}
	request.Close()
	request.Reread(body.blocks)
	asked.model, asked.previousResponse = cmp.Or(request.Model, asked.model), request.PreviousResponse
	return asked, nil
}

// upFirst leaves out the servers that are down, and puts last those that drain.
func (f fleet) upFirst() fleet {
	up := f.where(func(b *backend) bool { return !b.health.isDown() })
	return append(up.where(func(b *backend) bool { return !b.isDraining() }), up.where((*backend).isDraining)...)
}
