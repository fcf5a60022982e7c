package http1

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"
)

// readRequest returns a request, or the status that refuses it, or neither if the client has gone.
func (c *conn) readRequest() (request *http.Request, refusal int) {
	request, err := c.input.readHead()
	_, network := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, errHeadTooLarge):
		return nil, http.StatusRequestHeaderFieldsTooLarge
	case errors.Is(err, errNoRoomForHead):
		return nil, http.StatusServiceUnavailable
	case errors.Is(err, io.EOF) || network:
		return nil, 0
	case err != nil && strings.Contains(err.Error(), "transfer encoding"): // its type is not exported
		return nil, http.StatusNotImplemented
	case err != nil:
		return nil, http.StatusBadRequest
	}
	return request, judge(request)
}

// judge makes the checks that net/http's server adds to its parser's.
func judge(request *http.Request) (refusal int) {
	switch {
	case request.ProtoMajor != 1:
		return http.StatusHTTPVersionNotSupported
	case request.Host == "" && request.ProtoMinor > 0, !httpguts.ValidHostHeader(request.Host):
		return http.StatusBadRequest
	}
	for name, values := range request.Header {
		if !httpguts.ValidHeaderFieldName(name) {
			return http.StatusBadRequest
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return http.StatusBadRequest
			}
		}
	}
	if expect := request.Header["Expect"]; len(expect) > 0 && expect[0] != "" && !expectsContinue(request) {
		return http.StatusExpectationFailed
	}
	return 0
}

func expectsContinue(request *http.Request) bool {
	return httpguts.HeaderValuesContainsToken(request.Header["Expect"], "100-continue")
}

// requestBody asks for the body if the client waits for that, and notes its end. One goroutine may
// read it while another writes the reply.
type requestBody struct {
	response *response
	source   io.Reader
	ended    atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.ended.Load() {
		return 0, io.EOF
	}
	b.response.sendContinue()
	n, err := b.source.Read(p)
	if err == io.EOF {
		b.response.conn.input.endBody()
		b.ended.Store(true)
	}
	return n, err
}

func (b *requestBody) Close() error { return nil }
