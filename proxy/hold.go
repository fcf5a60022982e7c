package proxy

import (
	"io"
	"sync"
)

var noRoomToHold = busy("gate_memory_full", "The requests waiting for the model server are too large together (see --max-body-mb).")

// heldBytes bounds the request bodies kept in memory: one largest body's worth for each key, so that
// no key shuts out the others, and two in all.
type heldBytes struct {
	perKey int64

	mu    sync.Mutex
	byKey map[string]int64
	total int64
}

func newHeldBytes(perKey int64) *heldBytes {
	return &heldBytes{perKey: perKey, byKey: map[string]int64{}}
}

// add changes a key's share, unless that would pass a limit.
func (h *heldBytes) add(key string, bytes int64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byKey[key]+bytes > h.perKey || h.total+bytes > 2*h.perKey {
		return false
	}
	h.total += bytes
	if h.byKey[key] += bytes; h.byKey[key] == 0 {
		delete(h.byKey, key)
	}
	return true
}

// heldBody is a request's body in memory. It gives the memory back once it has been read.
type heldBody struct {
	bytes   []byte
	release func() // may be called more than once
}

func (b *heldBody) Read(p []byte) (int, error) {
	n := copy(p, b.bytes)
	if b.bytes = b.bytes[n:]; len(b.bytes) > 0 {
		return n, nil
	}
	b.bytes = nil
	b.release()
	return n, io.EOF
}

const firstHold = 64 << 10

// hold reads the whole body. Memory is claimed as bytes come, not as the client announces them.
// After a fault, the result has what was read until then.
func (x *exchange) hold(body io.Reader) (*heldBody, *failure) {
	var name string
	if x.key != nil {
		name = x.key.Name()
	}
	var claimed int64
	held := &heldBody{release: sync.OnceFunc(func() { x.proxy.held.add(name, -claimed) })}
	limit := x.request.ContentLength
	if limit < 0 {
		limit = x.proxy.options.MaxBodyBytes
	}
	for {
		if int64(len(held.bytes)) >= claimed {
			size := min(max(2*claimed, firstHold), limit)
			if !x.proxy.held.add(name, size-claimed) {
				return held, noRoomToHold
			}
			// One byte more, so that there is room for the read that finds the end.
			claimed, held.bytes = size, append(make([]byte, 0, size+1), held.bytes...)
		}
		n, err := body.Read(held.bytes[len(held.bytes):cap(held.bytes)])
		held.bytes = held.bytes[:len(held.bytes)+n]
		if err == io.EOF {
			return held, nil
		} else if err != nil {
			return held, clientLeft // or whatever the body has cancelled the exchange with
		}
	}
}
