package main

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"waitscope/internal/explain/whatif"
	"waitscope/internal/tools/bench"
)

func TestWhatifCommand(t *testing.T) {
	dir, _ := historyFixture(t)
	for _, c := range []struct {
		args           string
		status         int
		stdout, stderr string
	}{
		{"whatif", 0, "the gate at auto", ""},
		{"whatif --slots 2,4 --traffic 1,1.5x", 0, "4 slots, traffic × 1.5", ""},
		{"whatif --slots 4", 0, "extrapolated, NOT TRUSTED", ""},
		{"whatif --priority Alice=1 --key-limit flood=2", 0, `priority 1 for "Alice", a limit of 2 for "flood"`, ""},
		{"whatif --max-concurrent OFF --without flood --speed 2", 0, "no gate, leaving out", ""},
		{"whatif --slo-ttft 30s --since all", 0, "meets it is 2 servers", ""},
		{"whatif --slo-ttft 2m", 0, "set-up met it", ""},
		{"whatif --since 5m", exitFailure, "has 0 served requests", "The history holds 61"},
		{"whatif --slots 0", exitUsage, "", "--slots must be a whole number from 1"},
		{"whatif --traffic NaN", exitUsage, "", "--traffic must be a factor"},
		{"whatif --priority alice", exitUsage, "", "such as chat=2"},
		{"whatif --without bob", exitUsage, "", `these did: "flood", "alice"`},
		{"whatif --servers 2 --max-concurrent off", exitUsage, "", "need the gate"},
		{"whatif --slots 1,2,3,4,5 --servers 1,2,3,4 --speed 1,2,3,4", exitUsage, "", "more than 64"},
		{"whatif --slo-ttft 0s", exitUsage, "", "above zero"},
		{"whatif --bench nothing.json", exitUsage, "", "--bench"},
		{"report", 0, "With 2 servers, the p95 wait would have been about", ""},
	} {
		status, stdout, stderr := historyRun(t, dir, strings.Fields(c.args)...)
		if status != c.status || !strings.Contains(strings.Join(strings.Fields(stdout), " "), c.stdout) || !strings.Contains(stderr, c.stderr) {
			t.Errorf("%s: status %d\n%s%s", c.args, status, stdout, stderr)
		}
	}
}

func TestWhatifJSON(t *testing.T) {
	dir, _ := historyFixture(t)
	_, stdout, stderr := historyRun(t, dir, "whatif", "--slots", "2", "--json")
	var answer struct {
		Predicted struct {
			Mean float64 `json:"wait_mean_ms"`
			P95  float64 `json:"wait_p95_ms"`
		}
	}
	if err := json.Unmarshal([]byte(stdout), &answer); err != nil {
		t.Fatal(err, stderr)
	}
	// Of 61 requests of a second each, the nth starts after n/2 seconds.
	if p := answer.Predicted; math.Abs(p.Mean-14_830) > 100 || math.Abs(p.P95-28_050) > 100 {
		t.Errorf("%+v", p)
	}
}

func TestASweepCountsOnlyWhatRanAtOnce(t *testing.T) {
	result := &bench.Result{Setup: bench.Setup{Slots: new(3)}}
	for _, clients := range []int{1, 2, 4, 8} {
		result.Levels = append(result.Levels, bench.Level{Load: bench.Load{Clients: clients}, TPOT: &bench.Percentiles{P50: float64(10 + clients)}})
	}
	want := []whatif.SweepPoint{{Running: 1, Token: 11}, {Running: 2, Token: 12}, {Running: 3, Token: 14}}
	if got := sweepPoints(result); !slices.Equal(got, want) {
		t.Errorf("%+v", got)
	}
}
