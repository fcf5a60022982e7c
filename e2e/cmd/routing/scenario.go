package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"waitscope/e2e/internal/traces"
)

const (
	agentsName   = "agents"
	mooncakeName = "mooncake-conversation"
)

var traceFiles = map[string]string{
	mooncakeName:                 "mooncake-conversation.jsonl",
	"mooncake-conversation-late": "mooncake-conversation-late.jsonl",
	"azure-conversation":         "azure-conversation-2023.csv",
	"azure-code":                 "azure-code-2023.csv",
}

// fleets gives the speeds of the replicas. Each fleet has the same power in all.
var fleets = map[string][]float64{equalFleet: {1, 1, 1, 1}, unequalFleet: {1.5, 0.5, 1.5, 0.5}}

// scenario is one workload on one fleet.
type scenario struct {
	workload
	name, fleet string
	serial      bool
}

func (o *options) scenario(name, fleet string) (scenario, error) {
	sc := scenario{name: name, fleet: fleet, serial: o.serial}
	random := rand.New(rand.NewPCG(o.seed, 1))
	if name == agentsName {
		sc.workload = agents(random, usualAgents, o.requests)
	} else {
		lines, err := traces.Read(filepath.Join(o.traces, traceFiles[name]))
		if err != nil {
			return sc, err
		}
		// Seed 1 starts at the first line, and others at a later one.
		count := min(len(lines), o.requests)
		first := int((o.seed - 1) * 997 % uint64(len(lines)-count+1))
		sc.workload = fromTrace(random, lines[first:first+count])
	}
	sc.cacheTokens = int(float64(sc.cacheTokens) * o.cache)
	sc.stretch(o.load)
	return sc, nil
}

func (sc scenario) newReplicas() (all []*replica) {
	for _, speed := range fleets[sc.fleet] {
		all = append(all, newReplica(speed, sc.cacheTokens, sc.serial))
	}
	return all
}

// sample is what one request met.
type sample struct {
	wait          time.Duration // to the first token
	input, cached int
}

// figures sum up one balancer in one scenario.
type figures struct {
	mean, p95 float64 // seconds; infinite if it did not keep up
	cached    float64 // the share of all prompt tokens
}

func (f figures) String() string {
	if math.IsInf(f.mean, 1) {
		return errBehind.Error()
	}
	return fmt.Sprintf("%.2f / %.2f (%.0f%%)", f.mean, f.p95, 100*f.cached)
}

func summarize(samples []sample) figures {
	var waits []float64
	var sum, input, cached float64
	for _, s := range samples {
		waits = append(waits, s.wait.Seconds())
		sum, input, cached = sum+s.wait.Seconds(), input+float64(s.input), cached+float64(s.cached)
	}
	slices.Sort(waits)
	return figures{mean: sum / float64(len(waits)), p95: waits[len(waits)*95/100], cached: cached / input}
}
