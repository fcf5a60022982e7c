package socket

import (
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// HangUps tells when the peers of connections close them, which otherwise takes a reading goroutine for each.
// A nil one can watch none.
type HangUps struct {
	poller *os.File

	mu     sync.Mutex
	notify map[int32]func()
	lastID int32
}

// NewHangUps returns nil if the system refuses.
func NewHangUps() *HangUps {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil
	}
	_ = unix.SetNonblock(fd, true) // so that Go's poller does the waiting
	h := &HangUps{poller: os.NewFile(uintptr(fd), "hang-ups"), notify: map[int32]func(){}}
	raw, err := h.poller.SyscallConn()
	if err != nil {
		h.Close()
		return nil
	}
	go raw.Read(h.tell) //nolint:errcheck // it ends with Close
	return h
}

// Watch calls notify, which must not block, once the connection is closed or broken in either
// direction. It returns what ends the watch, or nil if there is none.
func (h *HangUps) Watch(conn net.Conn, notify func()) (stop func()) {
	if h == nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastID++ // not the descriptor, which the next connection may have by the time that we are told
	id := h.lastID
	err := os.ErrInvalid
	control(h.poller, func(poller uintptr) {
		control(conn, func(fd uintptr) {
			err = unix.EpollCtl(int(poller), unix.EPOLL_CTL_ADD, int(fd), &unix.EpollEvent{Events: unix.EPOLLRDHUP | unix.EPOLLONESHOT, Fd: id})
		})
	})
	if err != nil {
		return nil
	}
	h.notify[id] = notify
	return func() { h.take(id) }
}

func (h *HangUps) take(id int32) (notify func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	notify = h.notify[id]
	delete(h.notify, id)
	return notify
}

// tell passes on all that has happened, and then has its caller wait for more.
func (h *HangUps) tell(poller uintptr) (done bool) {
	var events [64]unix.EpollEvent
	for {
		n, err := unix.EpollWait(int(poller), events[:], 0)
		if n <= 0 && err != unix.EINTR {
			return false
		}
		for _, event := range events[:max(n, 0)] {
			if notify := h.take(event.Fd); notify != nil {
				notify()
			}
		}
	}
}

// Close ends every watch.
func (h *HangUps) Close() {
	if h != nil {
		h.poller.Close()
	}
}
