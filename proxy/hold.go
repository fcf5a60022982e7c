package proxy

import (
	"errors"
	"io"
	"net"
	"slices"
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

// heldBody is a request's body, as much of it in memory as has been read. It grows by blocks, since
// growing one slice would leave as much again to the garbage collector.
type heldBody struct {
	source  *clientBody
	key     string
	blocks  [][]byte
	size    int64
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
	firstBlock   = 1 << 10 // of a body of unknown length
	largestBlock = 1 << 20
	// smallBody fits in a socket's buffer, so sending it never waits for the server to read.
	smallBody = 64 << 10
)

// peek reads what has come of a small body, which is mostly all of it.
func (b *heldBody) peek() *failure {
	x := b.source.exchange
	length := x.request.ContentLength
	if length < 0 || length > smallBody {
		return nil
	}
	b.whole = length == 0
	b.blocks = append(b.blocks, make([]byte, 0, length))
	for first := true; first || !b.whole && x.client.hasArrived(); first = false {
		if fault := b.readMore(); fault != nil {
			return fault
		}
		b.whole = b.size == length
	}
	return nil
}

// fill reads the whole body. Memory is claimed as bytes come, not as the client announces them.
// After a fault, what was read until then is still held.
func (b *heldBody) fill() *failure {
	x := b.source.exchange
	b.source.limited = true
	limit, first := x.request.ContentLength, int64(smallBody)
	if limit < 0 || limit > x.policy.MaxBodyBytes {
		limit, first = x.policy.MaxBodyBytes, firstBlock
	}
	for !b.whole {
		if b.size == b.claimed.Load() {
			more := min(max(b.size/2, first), largestBlock, limit-b.size)
			if !x.proxy.held.add(b.key, more, x.policy.MaxBodyBytes) {
				return noRoomToHold
			}
			b.claimed.Add(more)
			b.blocks = append(b.blocks, make([]byte, 0, max(more, 1))) // at the limit, for the read that finds the end
		}
		if fault := b.readMore(); fault != nil {
			return fault
		}
	}
	return nil
}

func (b *heldBody) readMore() *failure {
	last := &b.blocks[len(b.blocks)-1]
	n, err := b.source.Read((*last)[len(*last):cap(*last)])
	*last, b.size = (*last)[:len(*last)+n], b.size+int64(n)
	b.whole = errors.Is(err, io.EOF)
	if err != nil && !b.whole {
		return clientLeft // or whatever the body has cancelled the exchange with
	}
	return nil
}

// joined returns what is held as one slice, which may take a copy.
func (b *heldBody) joined() []byte {
	if len(b.blocks) != 1 {
		b.replace(slices.Concat(b.blocks...))
	}
	return b.blocks[0]
}

func (b *heldBody) replace(body []byte) { b.blocks, b.size = [][]byte{body}, int64(len(body)) }

// release gives the memory back. It may be called more than once.
func (b *heldBody) release() {
	if claimed := b.claimed.Swap(0); claimed > 0 {
		b.source.exchange.proxy.held.add(b.key, -claimed, 0)
	}
}

// reader gives the body from its beginning, once.
func (b *heldBody) reader() io.Reader {
	switch {
	case b.whole:
		return &heldReader{body: b}
	case b.size == 0:
		return b.source
	}
	return io.MultiReader(&heldReader{body: b}, b.source)
}

// heldReader lets go of the memory as it is read, so that a long reply does not keep its prompt.
type heldReader struct{ body *heldBody }

func (r *heldReader) Read(p []byte) (int, error) {
	n, _ := (*net.Buffers)(&r.body.blocks).Read(p)
	if len(r.body.blocks) > 0 {
		return n, nil
	}
	r.body.release()
	return n, io.EOF
}
