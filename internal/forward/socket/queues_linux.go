package socket

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// Unsent returns how many written bytes the peer has not acknowledged.
func Unsent(conn net.Conn) int { return queued(conn, unix.SIOCOUTQ) }

// Unread returns how many bytes have come and have not been read.
func Unread(conn net.Conn) int { return queued(conn, unix.SIOCINQ) }

func queued(conn net.Conn, queue uint) (bytes int) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return 0
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { bytes, _ = unix.IoctlGetInt(int(fd), queue) })
	}
	return bytes
}
