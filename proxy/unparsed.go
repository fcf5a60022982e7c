package proxy

import "time"

// unparsed holds the latest pieces of a stream, which the client already has, with when each was
// read. Between two tokens the parser drops out of the processor's caches, so parsing several
// together costs little more than parsing one.
type unparsed struct {
	size, count int
	pieces      [14]struct {
		end  int
		read time.Duration
	}
	bytes [1800]byte // so that the whole is one 2 KiB allocation
}

// add reports whether there was room.
func (u *unparsed) add(p []byte, read time.Duration) bool {
	if u.count == len(u.pieces) || len(p) > len(u.bytes)-u.size {
		return false
	}
	u.size += copy(u.bytes[u.size:], p)
	u.pieces[u.count].end, u.pieces[u.count].read = u.size, read
	u.count++
	return true
}

// drain hands over each piece once, even if parse panics.
func (u *unparsed) drain(parse func(p []byte, read time.Duration)) {
	pieces, start := u.pieces[:u.count], 0
	u.size, u.count = 0, 0
	for _, piece := range pieces {
		parse(u.bytes[start:piece.end], piece.read)
		start = piece.end
	}
}
