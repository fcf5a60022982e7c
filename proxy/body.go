package proxy

import (
	"errors"
	"io"
	"net"
)

// clientBody is the request's body as it comes from the client. A fault in it ends the exchange.
type clientBody struct {
	exchange *exchange
	size     int64
	limited  bool // by MaxBodyBytes
}

func (b *clientBody) Read(p []byte) (int, error) {
	x := b.exchange
	n, err := x.client.read(p)
	last := errors.Is(err, io.EOF)
	b.size += int64(n)
	if b.limited && b.size > x.policy.MaxBodyBytes {
		tooLarge := x.bodyTooLarge()
		x.cancel(tooLarge)
		return 0, tooLarge
	}
	if x.row.Endpoint != nil {
		x.observeRequest(p[:n], last)
	}
	if _, network := errors.AsType[net.Error](err); network || errors.Is(err, io.ErrUnexpectedEOF) {
		x.cancel(clientLeft)
	} else if err != nil && !last {
		x.cancel(malformedBody)
	}
	return n, err
}

func (x *exchange) observeRequest(p []byte, last bool) {
	defer x.proxy.survive()
	x.meter.readRequest(p, last)
}

// outgoingBody is the body as it goes to the server. The request counts as sent just before its
// last bytes are written: afterwards the server may already be at work.
type outgoingBody struct {
	exchange *exchange
	source   io.Reader
	left     int64 // negative if unknown
}

func (b *outgoingBody) Read(p []byte) (int, error) {
	b.exchange.silence.pause()
	n, err := b.source.Read(p)
	b.exchange.silence.resume()
	b.left -= int64(n)
	if b.left == 0 || err == io.EOF {
		b.exchange.noteSent()
	}
	return n, err
}

func (b *outgoingBody) Close() error { return nil }
