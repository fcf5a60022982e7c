package main

import (
	"container/list"
	"slices"
	"time"
)

// The fleet, and the pace of each slot at a speed of 1.
const (
	replicas        = 4
	slots           = 4
	prefillPerToken = time.Second / 2000
	decodePerToken  = time.Second / 50
)

// replica says how long a server takes, given its speed and its LRU prompt cache. It has no clock.
type replica struct {
	speed float64
	// serial reads one prompt at a time with the power of all the slots, as a GPU does.
	serial   bool
	readFrom time.Duration // when the next prompt can be read, if serial

	maxBlocks int
	order     list.List // of block ids, the latest first
	blocks    map[uint64]*list.Element
}

func newReplica(speed float64, cacheTokens int, serial bool) *replica {
	return &replica{speed: speed, serial: serial, maxBlocks: cacheTokens / blockTokens, blocks: map[uint64]*list.Element{}}
}

// job is the work on one request, from when it gets a slot.
type job struct {
	input, cached   int
	prefill, decode time.Duration
}

func (r *replica) begin(t turn, now time.Duration) job {
	j := job{input: len(t.blocks) * blockTokens}
	j.cached = min(j.input-1, r.use(t.blocks)*blockTokens)
	j.prefill = time.Duration(float64(j.input-j.cached) * float64(prefillPerToken) / r.speed)
	j.decode = time.Duration(float64(t.output-1) * float64(decodePerToken) / r.speed)
	if r.serial {
		r.readFrom = max(r.readFrom, now) + j.prefill/slots
		j.prefill = r.readFrom - now
	}
	return j
}

// use stores a prompt, and returns how many of its blocks were there. A prompt is evicted from its end.
func (r *replica) use(blocks []uint64) (found int) {
	for found < len(blocks) && r.blocks[blocks[found]] != nil {
		found++
	}
	for _, id := range slices.Backward(blocks) {
		if element := r.blocks[id]; element != nil {
			r.order.MoveToFront(element)
		} else {
			r.blocks[id] = r.order.PushFront(id)
		}
	}
	for r.order.Len() > r.maxBlocks {
		delete(r.blocks, r.order.Remove(r.order.Back()).(uint64))
	}
	return found
}
