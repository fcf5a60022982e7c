package main

import (
	"hash/crc32"
	"math"
	"math/rand/v2"
	"path/filepath"

	"waitscope/e2e/internal/traces"
)

// readTrace makes up a trace from the name if there is no folder.
func readTrace(folder, name string) ([]traces.Arrival, error) {
	if folder == "" {
		return syntheticTrace(uint64(crc32.ChecksumIEEE([]byte(name)))), nil
	}
	return traces.Read(filepath.Join(folder, name))
}

// syntheticTrace has Poisson arrivals and log-normal sizes.
func syntheticTrace(seed uint64) []traces.Arrival {
	random := rand.New(rand.NewPCG(seed, 2))
	trace, ms := make([]traces.Arrival, 6000), 0.0
	for i := range trace {
		ms += random.ExpFloat64() * 100
		trace[i] = traces.Arrival{Ms: ms, Input: math.Exp(0.7 * random.NormFloat64()), Output: math.Exp(0.6 * random.NormFloat64())}
	}
	return trace
}
