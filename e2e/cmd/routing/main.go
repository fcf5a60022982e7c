// Command routing sends the same arrivals through waitscope, HAProxy and SGLang's router, each before
// four replicas with slots and an LRU prompt cache, and compares the waits to the first token. It
// fails if waitscope misses a target. docs/placement.md has the method.
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"waitscope/e2e/internal/capacity"
	"waitscope/e2e/internal/rig"
)

type options struct {
	traces                  string
	requests                int
	seed                    uint64
	load, cache, rate       float64
	serial, simulate, llama bool
}

func main() {
	var o options
	var peerNames []string
	for _, b := range balancers[1:] {
		peerNames = append(peerNames, b.name)
	}
	workloads := listFlag("workloads", append([]string{agentsName}, slices.Sorted(maps.Keys(traceFiles))...))
	servers := listFlag("servers", []string{equalFleet, unequalFleet})
	peers := listFlag("peers", peerNames)
	flag.StringVar(&o.traces, "traces", "", "the `folder` of the traces; without it only the agents run")
	flag.IntVar(&o.requests, "requests", 2000, "requests in a workload, 100 to 10000")
	flag.Uint64Var(&o.seed, "seed", 1, "chooses the agents and the part of each trace, 1 or more")
	flag.Float64Var(&o.load, "load", 0.7, "the share of the slots that would be busy with a perfect cache, 0.1 to 1")
	flag.Float64Var(&o.cache, "cache", 1, "multiplies the size of the caches, 0 to 100")
	flag.Float64Var(&o.rate, "rate", 10, "time is sped up to this many requests a second for each balancer, 1 to 200")
	flag.BoolVar(&o.serial, "serial-prefill", false, "a replica reads one prompt at a time, four times as fast")
	flag.BoolVar(&o.simulate, "simulate", false, "run waitscope's gate and router, and models of the peers, in virtual time")
	flag.BoolVar(&o.llama, "llama", false, "run a few small agents on two real llama-servers instead")
	capacity.ParseFlags(o.valid)

	chosen := slices.DeleteFunc(slices.Clone(balancers), func(b balancer) bool {
		return b.name != waitscopeName && !slices.Contains(*peers, b.name)
	})
	rig.Main(func(t rig.T) {
		outcomes := o.run(t, *workloads, *servers, chosen)
		if len(outcomes) == 0 {
			t.Fatalf("those workloads need -traces")
		}
		if missed := report(os.Stdout, outcomes, chosen); missed > 0 {
			t.Errorf("targets missed: %d", missed)
		}
	})
}

func (o *options) valid() bool {
	return o.requests >= 100 && o.requests <= 10_000 && o.seed >= 1 && o.load >= 0.1 && o.load <= 1 &&
		o.cache >= 0 && o.cache <= 100 && o.rate >= 1 && o.rate <= 200 && (!o.simulate || !o.llama)
}

func (o *options) run(t rig.T, workloads, fleets []string, chosen []balancer) (outcomes []outcome) {
	if o.llama {
		return []outcome{runLlama(t, chosen, o.seed)}
	}
	for _, name := range workloads {
		if name != agentsName && o.traces == "" {
			continue
		}
		for _, fleet := range fleets {
			sc, err := o.scenario(name, fleet)
			rig.Must(t, err)
			if o.simulate {
				outcomes = append(outcomes, runSimulated(sc, chosen))
			} else {
				outcomes = append(outcomes, runSleeping(t, sc, chosen, o.rate))
			}
		}
	}
	return outcomes
}

// listFlag takes some of the names, with commas between them. The default is all.
func listFlag(name string, all []string) *[]string {
	chosen := all
	flag.Func(name, "some of "+strings.Join(all, ",")+" (default: all)", func(list string) error {
		chosen = strings.Split(list, ",")
		for _, each := range chosen {
			if !slices.Contains(all, each) {
				return fmt.Errorf("%q is none of %s", each, strings.Join(all, ", "))
			}
		}
		return nil
	})
	return &chosen
}
