// Command knee sweeps a real two-slot llama-server with `waitscope bench`, and fails unless the
// sweep finds a knee within the server's slots. It is below them if batching gains nothing.
package main

import (
	"flag"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"waitscope/e2e/internal/capacity"
	"waitscope/e2e/internal/rig"
)

func main() {
	rounds := flag.Int("rounds", 7, "passes over the levels, 1 to 30")
	page := flag.String("html", "", "also write the sweep's page to this `file`")
	capacity.ParseFlags(func() bool { return *rounds >= 1 && *rounds <= 30 })
	rig.Main(func(t rig.T) {
		args := []string{
			"--clients", "1,2,4,8", "--count", "16", "--rounds", strconv.Itoa(*rounds),
			"--prompt-words", "1", "--max-tokens", "48", "--slo-ttft", "150ms",
		}
		if *page != "" {
			path, err := filepath.Abs(*page)
			rig.Must(t, err)
			args = append(args, "--html", path)
		}
		run := capacity.Bench(t, capacity.StartServer(t, capacity.Layers), args...)
		fmt.Print(run.Stdout)
		for clients := 1; clients <= capacity.Slots; clients++ {
			if strings.Contains(run.Stdout, fmt.Sprintf("Throughput stops growing at %d client", clients)) {
				return
			}
		}
		t.Errorf("missed: the knee should be within the server's %d slots", capacity.Slots)
	})
}
