//go:build !unix

package upstream

import (
	"errors"
	"net"
	"os"
	"time"
)

// stillOpen reports whether an idle socket has had neither data nor a close from the server.
// There is no peek without blocking here, so it reads for a moment.
func stillOpen(socket *net.TCPConn) bool {
	_ = socket.SetReadDeadline(time.Now().Add(time.Millisecond))
	_, err := socket.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded) && socket.SetReadDeadline(time.Time{}) == nil
}
