// Command falsealarms checks `waitscope bench --compare` on a real llama-server. It fails if more
// than one repeat in ten raises an alarm, or if a model with more layers under the same name does not.
package main

import (
	"flag"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"waitscope/e2e/internal/capacity"
	"waitscope/e2e/internal/rig"
)

func main() {
	repeats := flag.Int("repeats", 10, "comparisons of the unchanged server, 1 to 100")
	layers := flag.Int("slow-layers", 6, fmt.Sprintf("layers of the slower model, %d to 24", capacity.Layers+1))
	capacity.ParseFlags(func() bool { return *repeats >= 1 && *repeats <= 100 && *layers > capacity.Layers && *layers <= 24 })
	rig.Main(func(t rig.T) {
		baseline := filepath.Join(t.TempDir(), "baseline.json")
		workload := []string{"--clients", "2", "--prompt-words", "4", "--max-tokens", "48"}
		alarm := func(name string, server *rig.Server) bool {
			run := capacity.Bench(t, server, slices.Concat(workload, []string{"--compare", baseline, "--json"})...)
			fmt.Printf("%-10s", name)
			for _, change := range gjson.Get(run.Stdout, "comparison.changes").Array() {
				fmt.Printf("  %s %+4.0f%% %-7s", change.Get("figure"), change.Get("percent").Float(), change.Get("verdict"))
			}
			fmt.Printf("  exit %d\n", run.ExitCode)
			return run.ExitCode == capacity.RegressionStatus
		}

		server := capacity.StartServer(t, capacity.Layers)
		capacity.Bench(t, server, slices.Concat(workload, []string{"--save", baseline})...)
		alarms := 0
		for repeat := range *repeats {
			if alarm(fmt.Sprintf("repeat %d", repeat+1), server) {
				alarms++
			}
		}
		server.Kill()
		caught := alarm("slower", capacity.StartServer(t, *layers))

		fmt.Printf("\nfalse alarms: %d in %d repeats\n%d layers in place of %d caught: %t\n", alarms, *repeats, *layers, capacity.Layers, caught)
		if alarms > *repeats/10 || !caught {
			t.Errorf("missed: at most one false alarm in ten, and the slow-down caught")
		}
	})
}
