//go:build linux

package faults

import (
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
)

// The slack covers the scraper's and the exporters' connections, which come and go, new series,
// and the Records and log lines that the test keeps.
const (
	goroutineSlack  = 10
	descriptorSlack = 8
	heapSlack       = 4 << 20
)

// usage is what the process holds.
type usage struct {
	goroutines, descriptors int
	heap                    uint64
}

// measure leaves out what the collector has kept.
func (s *stand) measure() usage {
	collected := s.collector.Size()
	runtime.GC()
	runtime.GC() // the second empties the pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		panic(err)
	}
	return usage{runtime.NumGoroutine(), len(descriptors), memory.HeapAlloc - uint64(collected)}
}

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %.1f MiB of heap", u.goroutines, u.descriptors, float64(u.heap)/(1<<20))
}

func (u usage) within(before usage) error {
	if u.goroutines <= before.goroutines+goroutineSlack && u.descriptors <= before.descriptors+descriptorSlack && u.heap <= before.heap+heapSlack {
		return nil
	}
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
	return fmt.Errorf("the process holds %s; before the fault it held %s\n%.3000s", u, before, &stacks)
}
