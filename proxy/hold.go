package proxy

import (
	"io"
	"sync"
	"sync/atomic"
)

var noRoomToHold = busy("gate_memory_full", "The requests waiting for the model server are too large together (see --max-body-mb).")

// heldBytes bounds the request bodies kept in memory: one largest body's worth for each key, so that
// no key shuts out the others, and two in all.
type heldBytes struct {
	mu    sync.Mutex
	byKey map[string]int64
	total int64
}

func newHeldBytes() *heldBytes {
	return &heldBytes{byKey: map[string]int64{}}
}

// add changes a key's share, unless that would pass a limit.
func (h *heldBytes) add(key string, bytes, perKey int64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if bytes > 0 && (h.byKey[key]+bytes > perKey || h.total+bytes > 2*perKey) {
		return false
	}
	h.total += bytes
	h.byKey[key] += bytes
	if h.byKey[key] == 0 {
		delete(h.byKey, key)
	}
	return true
}

// heldBody is a request's body, as much of it in memory as fill has read.
type heldBody struct {
	source  *clientBody
	key     string
	bytes   []byte
	whole   bool
	claimed atomic.Int64
}

func (x *exchange) newHeldBody() *heldBody {
	body := &heldBody{source: &clientBody{exchange: x, limited: x.row.Endpoint != nil}}
	if x.key != nil {
		body.key = x.key.Name()
	}
	return body
}

const (
	firstHold = 64 << 10
	smallBody = 4 << 10
)

// peek reads what has come of a small body, which is mostly all of it.
func (b *heldBody) peek() *failure {
	length := b.source.exchange.request.ContentLength
	if length < 0 || length > smallBody {
		return nil
	}
	b.bytes = make([]byte, length)
	n, err := b.source.Read(b.bytes)
	if err != nil && err != io.EOF {
		return clientLeft
	}
	b.bytes, b.whole = b.bytes[:n], n == len(b.bytes)
	return nil
}

// fill reads the whole body. Memory is claimed as bytes come, not as the client announces them.
// After a fault, what was read until then is still held.
func (b *heldBody) fill() *failure {
	x := b.source.exchange
	b.source.limited = true
	limit := x.request.ContentLength
	if limit < 0 || limit > x.policy.MaxBodyBytes {
		limit = x.policy.MaxBodyBytes
	}
	for {
		if claimed := b.claimed.Load(); int64(len(b.bytes)) >= claimed {
			size := min(max(2*claimed, firstHold), limit)
			if !x.proxy.held.add(b.key, size-claimed, x.policy.MaxBodyBytes) {
				return noRoomToHold
			}
			b.claimed.Store(size)
			// One byte more, so that there is room for the read that finds the end.
			b.bytes = append(make([]byte, 0, size+1), b.bytes...)
		}
		n, err := b.source.Read(b.bytes[len(b.bytes):cap(b.bytes)])
		b.bytes = b.bytes[:len(b.bytes)+n]
		if err == io.EOF {
			b.whole = true
			return nil
		} else if err != nil {
			return clientLeft // or whatever the body has cancelled the exchange with
		}
	}
}

// release gives the memory back. It may be called more than once.
func (b *heldBody) release() {
	if claimed := b.claimed.Swap(0); claimed > 0 {
		b.source.exchange.proxy.held.add(b.key, -claimed, 0)
	}
}

// reader starts at the body's beginning, until one reader has read all that is held.
func (b *heldBody) reader() io.Reader {
	switch {
	case b.whole:
		return &heldReader{body: b}
	case len(b.bytes) == 0:
		return b.source
	}
	return io.MultiReader(&heldReader{body: b}, b.source)
}

// heldReader frees the memory at its end, so that a long reply does not keep its prompt.
type heldReader struct {
	body   *heldBody
	offset int
}

func (r *heldReader) Read(p []byte) (int, error) {
	n := copy(p, r.body.bytes[r.offset:])
	r.offset += n
	if r.offset < len(r.body.bytes) {
		return n, nil
	}
	r.body.bytes, r.offset = nil, 0
	r.body.release()
	return n, io.EOF
}
