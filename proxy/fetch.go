package proxy

import (
	"context"
	"io"
	"net/http"
)

// fetched is the reply to a request of the proxy's own.
type fetched struct {
	status int
	header http.Header
	body   []byte
}

// get returns up to limit bytes of the reply.
func (b *backend) get(ctx context.Context, path string, limit int64) (fetched, error) {
	conn, err := b.client.Load().Connect(ctx)
	if err != nil {
		return fetched{}, err
	}
	defer conn.Release(nil)
	defer context.AfterFunc(ctx, conn.Abort)()
	request := newRequest(http.MethodGet, path, "", http.Header{})
	b.direct(request)
	_ = conn.Send(request)              // as in forward
	reply, err := conn.Receive(request) //nolint:bodyclose // Release closes the connection
	if err != nil {
		return fetched{}, err
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, limit))
	removeHopByHop(reply.Header)
	return fetched{reply.StatusCode, reply.Header, body}, err
}
