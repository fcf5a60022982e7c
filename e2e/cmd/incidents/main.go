// Command incidents stages incidents on a real llama-server and a real Ollama, and judges waitscope's
// Records and findings against what the clients and the server's own log saw. It prints a table, and
// fails on a miss. docs/incidents.md has the method.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"waitscope/e2e/internal/capacity"
	"waitscope/e2e/internal/rig"
)

// incident starts the proxy on a stage whose server is warm, plays its part, and judges the result.
type incident struct {
	name      string
	slots     int
	llamaArgs []string
	play      func(*stage)
}

var incidents = []incident{
	{name: "flood", slots: 1, play: flood},
	{name: "burst", slots: 1, play: burst},
	{name: "eviction", slots: 1, play: eviction},
	{name: "cold-start", slots: 1, play: coldStart, llamaArgs: []string{"--sleep-idle-seconds", "2"}},
	{name: "restart", slots: 1, play: restart},
	{name: "outside", slots: 1, play: outside},
	{name: "timeout", slots: 1, play: timeoutInFront},
	{name: "calm", slots: 2, play: calm},
}

func main() {
	onServer := flag.String("server", "", "run only on llamacpp or ollama")
	only := flag.String("incident", "", "run only flood, burst, eviction, cold-start, restart, outside, timeout or calm")
	verbose := flag.Bool("v", false, "also print the findings, and every fault of a check that missed")
	var kinds []*serverKind
	var chosen []incident
	capacity.ParseFlags(func() bool {
		kinds = filter(serverKinds, func(k *serverKind) bool { return *onServer == "" || *onServer == k.name })
		chosen = filter(incidents, func(i incident) bool { return *only == "" || *only == i.name })
		return len(kinds) > 0 && len(chosen) > 0
	})
	rig.Main(func(t rig.T) {
		model := capacity.WriteModel(t, 384, capacity.Layers)
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "SERVER\tINCIDENT\tCHECK\tRESULT\tMEASURED")
		missed := 0
		for _, kind := range kinds {
			for _, incident := range chosen {
				for _, c := range run(t, kind, incident, model, *verbose) {
					result := "ok"
					if c.missed {
						result = "MISS"
						missed++
					}
					fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", kind.name, incident.name, c.name, result, c.measured)
				}
			}
		}
		table.Flush()
		if missed > 0 {
			t.Errorf("checks that missed: %d", missed)
		}
	})
}

func run(t rig.T, kind *serverKind, incident incident, model string, verbose bool) (checks []check) {
	const faultsShown = 3
	began := time.Now()
	rig.Scope(t, func(t rig.T) {
		s := newStage(t, kind, incident, model)
		s.verbose = verbose
		incident.play(s)
		checks = s.checks
	})
	t.Logf("%s on %s took %.0f s", incident.name, kind.name, time.Since(began).Seconds())
	for _, c := range checks {
		for i, fault := range c.faults {
			if c.missed && i < faultsShown || verbose {
				t.Logf("  %s: %s", c.name, fault)
			}
		}
	}
	return checks
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
