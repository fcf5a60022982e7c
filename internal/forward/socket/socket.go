// Package socket makes the small reads and writes of a token stream cheaper.
package socket

import "net"

// maxSmall leaves bulk copies to Go's own calls, which let the scheduler preempt a busy copier.
const maxSmall = 4 << 10

// Listener returns a listener whose TCP connections are those of Wrap.
func Listener(inner net.Listener) net.Listener { return listener{inner} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		return Wrap(tcp), nil
	}
	return conn, err
}
