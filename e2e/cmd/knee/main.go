// Command knee sweeps a real llama-server with `waitscope bench`, and fails unless the sweep puts the
// knee at the server's slots.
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

// The knee is at the slots only if a fuller batch is faster, as on a GPU. On one CPU thread llama.cpp
// takes a small batch row by row, so with few slots every level ties, and noise picks the knee. From
// 32 rows on it uses BLAS, which is much faster for a wide model.
const (
	slots  = 40
	width  = 768
	layers = 1
)

func main() {
	rounds := flag.Int("rounds", 7, "passes over the levels, 1 to 30")
	page := flag.String("html", "", "also write the sweep's page to this `file`")
	capacity.ParseFlags(func() bool { return *rounds >= 1 && *rounds <= 30 })
	rig.Main(func(t rig.T) {
		args := []string{
			"--clients", fmt.Sprintf("1,%d,%d,%d", slots/2, slots, 2*slots), "--rounds", strconv.Itoa(*rounds),
			"--prompt-words", "1", "--max-tokens", "32", "--slo-ttft", "500ms",
		}
		if *page != "" {
			path, err := filepath.Abs(*page)
			rig.Must(t, err)
			args = append(args, "--html", path)
		}
		server := capacity.StartShaped(t, slots, width, layers,
			"-c", strconv.Itoa(256*slots), "--kv-unified", "--threads-http", strconv.Itoa(3*slots))
		run := capacity.Bench(t, server, args...)
		fmt.Print(run.Stdout)
		if !strings.Contains(run.Stdout, fmt.Sprintf("Throughput stops growing at %d clients", slots)) {
			t.Errorf("missed: the knee should be at the server's %d slots", slots)
		}
	})
}
