package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

type figure struct {
	key, title string
	maxRatio   float64 // waitscope's target, as a ratio to the bare proxy; 0 for none
}

var (
	addedTTFT       = figure{"added_ttft_p50_us", "added TTFT p50 (µs)", 1.15}
	addedTTFTp99    = figure{"added_ttft_p99_us", "added TTFT p99 (µs)", 0}
	addedOnPrompt   = figure{"added_on_1mb_prompt_us", "added on 1 MB (µs)", 1.5}
	cpuPerToken     = figure{"cpu_per_token_us", "CPU/token (µs)", 1.1}
	memoryPerStream = figure{"memory_per_stream_kib", "memory/stream (KiB)", 1.15}

	figures = []figure{addedTTFT, addedTTFTp99, addedOnPrompt, cpuPerToken, memoryPerStream}
)

const (
	maxIdleMemoryMB   = 40
	maxIdleCPUPercent = 0.2
)

type result struct {
	Proxies []*row `json:"proxies"`
	Idle    *idle  `json:"waitscope_idle,omitempty"`
}

type row struct {
	Name   string               `json:"name"`
	Rounds map[string][]float64 `json:"rounds"` // by a figure's key
	Broken int64                `json:"broken_streams"`
}

type idle struct {
	MemoryMB   float64 `json:"memory_mb"`
	CPUPercent float64 `json:"cpu_percent"`
}

// check is one of waitscope's figures beside its target.
type check struct {
	Name  string    `json:"name"`
	Value float64   `json:"value"`
	Limit float64   `json:"limit"`
	Met   bool      `json:"met"`
	Range []float64 `json:"range_of_rounds,omitempty"`
}

func newResult(proxies []string) *result {
	r := new(result)
	for _, name := range proxies {
		r.Proxies = append(r.Proxies, &row{Name: name, Rounds: map[string][]float64{}})
	}
	return r
}

func (r *result) row(name string) *row {
	for _, row := range r.Proxies {
		if row.Name == name {
			return row
		}
	}
	return nil
}

func (r *result) add(name string, f figure, value float64) {
	rounds := r.row(name).Rounds
	rounds[f.key] = append(rounds[f.key], value)
}

func (r *result) checks() (checks []check) {
	ours, baseline := r.row(waitscope), r.row(bare)
	if ours == nil {
		return nil
	}
	add := func(name string, value, limit float64, spread ...float64) {
		checks = append(checks, check{name, value, limit, value <= limit, spread})
	}
	for _, f := range figures {
		if baseline == nil || f.maxRatio == 0 || len(ours.Rounds[f.key]) == 0 {
			continue
		}
		// Noise can make an added time negative, and no ratio to that means anything.
		base := quantile(baseline.Rounds[f.key], 0.5)
		if base > 0 {
			rounds := ours.Rounds[f.key]
			add(f.title+" ÷ bare", quantile(rounds, 0.5)/base, f.maxRatio, slices.Min(rounds)/base, slices.Max(rounds)/base)
		}
	}
	add("broken streams", float64(ours.Broken), 0)
	if r.Idle != nil {
		add("idle memory (MB)", r.Idle.MemoryMB, maxIdleMemoryMB)
		add("idle CPU (% of a core)", r.Idle.CPUPercent, maxIdleCPUPercent)
	}
	return checks
}

func (r *result) writeJSON(w io.Writer) error {
	return json.NewEncoder(w).Encode(struct {
		*result
		Checks []check `json:"checks,omitempty"`
	}{r, r.checks()})
}

func (r *result) writeTables(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "proxy")
	for _, f := range figures {
		fmt.Fprint(table, "\t", f.title)
	}
	fmt.Fprintln(table, "\tbroken")
	for _, row := range r.Proxies {
		fmt.Fprint(table, row.Name)
		for _, f := range figures {
			if rounds := row.Rounds[f.key]; len(rounds) > 0 {
				fmt.Fprintf(table, "\t%.1f", quantile(rounds, 0.5))
			} else {
				fmt.Fprint(table, "\t-")
			}
		}
		fmt.Fprintf(table, "\t%d\n", row.Broken)
	}
	for i, c := range r.checks() {
		if i == 0 {
			fmt.Fprintln(table, "\nwaitscope\tmeasured\trounds\tat most\ttarget")
		}
		spread, verdict := "-", "MISSED"
		if c.Range != nil {
			spread = fmt.Sprintf("%.2f to %.2f", c.Range[0], c.Range[1])
		}
		if c.Met {
			verdict = "met"
		}
		fmt.Fprintf(table, "%s\t%.3g\t%s\t%g\t%s\n", c.Name, c.Value, spread, c.Limit, verdict)
	}
	return table.Flush()
}
