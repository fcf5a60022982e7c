package main

import (
	"slices"
	"strings"
	"testing"
)

func TestAgentsMeetTheTargetsInVirtualTime(t *testing.T) {
	o := options{requests: 2000, seed: 1, load: 0.7, cache: 1}
	for fleet := range fleets {
		sc, err := o.scenario(agentsName, fleet)
		if err != nil {
			t.Fatal(err)
		}
		var table strings.Builder
		if report(&table, []outcome{runSimulated(sc, balancers)}, balancers) > 0 {
			t.Error(table.String())
		}
	}
}

func TestMissesAreCounted(t *testing.T) {
	ours, peer := figures{mean: 1, p95: 2}, figures{mean: 0.85, p95: 2.5}
	for _, c := range []struct {
		workload, fleet string
		want            []bool
	}{
		{mooncakeName, equalFleet, []bool{false, true}},
		{mooncakeName, unequalFleet, []bool{false, false}},
		{agentsName, equalFleet, []bool{false, false, false, true}},
	} {
		var got []bool
		for _, v := range judge(outcome{c.workload, c.fleet, []figures{ours, peer}}, balancers[:2]) {
			got = append(got, v.met())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s, %s: got %v, want %v", c.workload, c.fleet, got, c.want)
		}
	}
}
