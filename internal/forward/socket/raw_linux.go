//go:build !race

package socket

import (
	"syscall"
	"unsafe"
)

func read(fd int, p []byte) (int, error) { return unannounced(syscall.SYS_READ, fd, p) }

func write(fd int, p []byte) (int, error) { return unannounced(syscall.SYS_WRITE, fd, p) }

func unannounced(number uintptr, fd int, p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(number, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
