package upgrade

import (
	"hash/fnv"
	"os"
	"sync/atomic"
	"time"
)

const (
	maxProcesses = 64
	buckets      = 1024 // two names that share one only make the gate stricter for a while

	watchInterval = 10 * time.Millisecond
	awaitedFor    = 5 * watchInterval
)

// table is memory that the processes share. An upgrade crosses releases, so its layout cannot change.
// Each process writes its own row and takes no lock, so one that is stuck holds up no other.
type table struct {
	generations [maxProcesses]atomic.Int64 // 0 for a row that is not in use
	rows        [maxProcesses][buckets]bucket
}

type bucket struct {
	requests atomic.Int64
	awaited  atomic.Int64 // when a request last found no room, in Unix nanoseconds
}

// Peers counts the requests that each process has in each server. It implements proxy.Peers.
type Peers struct {
	file     *os.File
	table    *table
	row      int
	watching atomic.Bool
	onChange atomic.Pointer[func()]
}

func bucketOf(server, model string) uint32 {
	hash := fnv.New32a()
	hash.Write([]byte(server))
	hash.Write([]byte{0})
	hash.Write([]byte(model))
	return hash.Sum32() % buckets
}

// Add changes this process's count.
func (p *Peers) Add(server, model string, requests int) {
	p.table.rows[p.row][bucketOf(server, model)].requests.Add(int64(requests))
}

// Await notes that a request of this process has found no room.
func (p *Peers) Await(server, model string) {
	p.table.rows[p.row][bucketOf(server, model)].awaited.Store(time.Now().UnixNano())
}

// Others returns the other processes' count, and whether an older one is waiting for room.
func (p *Peers) Others(server, model string) (requests int, awaited bool) {
	own := p.table.generations[p.row].Load()
	for row := range p.table.generations {
		generation := p.table.generations[row].Load()
		if generation == 0 || row == p.row {
			continue
		}
		other := &p.table.rows[row][bucketOf(server, model)]
		requests += int(other.requests.Load())
		awaited = awaited || generation < own && time.Since(time.Unix(0, other.awaited.Load())).Abs() < awaitedFor
	}
	return requests, awaited
}

// Notify sets what is called when the other processes' counts may have changed.
func (p *Peers) Notify(onChange func()) { p.onChange.Store(&onChange) }

// watch goes on for as long as there are other processes.
func (p *Peers) watch() {
	if p.watching.Swap(true) {
		return
	}
	go func() {
		for p.look() > 0 {
			time.Sleep(watchInterval)
		}
		p.watching.Store(false)
		if p.look() > 0 { // one has joined in between
			p.watch()
		}
	}()
}

func (p *Peers) look() (others int) {
	others = p.forgetEnded()
	if onChange := p.onChange.Load(); onChange != nil {
		(*onChange)()
	}
	return others
}
