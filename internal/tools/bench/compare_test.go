package bench

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestStudentQuantileMatchesTheTables(t *testing.T) {
	for _, c := range []struct{ tail, freedom, want float64 }{
		{0.025, 1, 12.706}, {0.025, 4, 2.776}, {0.005, 8, 3.355}, {0.0005, 2, 31.599}, {0.05, 120, 1.658},
	} {
		if got := studentQuantile(c.tail, c.freedom); math.Abs(got/c.want-1) > 0.002 {
			t.Errorf("tail %v, %v degrees: got %v, want %v", c.tail, c.freedom, got, c.want)
		}
	}
}

// runOf makes a run whose rounds take these multiples of the usual time.
func runOf(slowness ...float64) *Result {
	level := Level{Load: Load{Clients: 2}, OK: 8 * len(slowness)}
	for _, s := range slowness {
		level.Rounds = append(level.Rounds, Round{TTFTP50: new(100 * s), TTFTP95: new(200 * s), ReplyP50: new(900 * s), TokensPerSecond: new(50 / s)})
	}
	return &Result{Levels: []Level{level}}
}

func TestVerdicts(t *testing.T) {
	steady := runOf(1, 1.01, 0.99, 1, 1.02, 0.98, 1)
	for name, c := range map[string]struct {
		run  *Result
		want Verdict
	}{
		"drift":                  {runOf(1.06, 1.07, 1.05, 1.06, 1.06, 1.07, 1.05), Same},
		"one disturbed round":    {runOf(1, 1.01, 9, 1, 1.02, 0.98, 1), Same},
		"slower":                 {runOf(1.2, 1.21, 1.19, 1.2, 1.22, 1.18, 1.2), Worse},
		"slower, one wild round": {runOf(1.3, 1.31, 1.29, 9, 1.32, 1.28, 1.3), Worse},
		"faster":                 {runOf(0.5, 0.51, 0.49, 0.5, 0.52, 0.48, 0.5), Better},
		"noisy":                  {runOf(0.8, 2, 1, 1.9, 0.9, 1.6, 1.2), Unclear},
		"too few rounds":         {runOf(5, 5), Unclear},
	} {
		comparison := Compare(steady, c.run, 10)
		if len(comparison.Changes) != len(figures) || comparison.Regression != (c.want == Worse) {
			t.Errorf("%s: %+v", name, comparison)
		}
		for _, change := range comparison.Changes {
			if change.Verdict != c.want {
				t.Errorf("%s: %s is %s, want %s", name, change.Figure, change.Verdict, c.want)
			}
		}
	}
}

func TestErrorRatesUnderNoiseAndDrift(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	noisy := func(slowness float64) *Result {
		drift := 0.03 * random.NormFloat64()
		rounds := make([]float64, ComparisonRounds)
		for i := range rounds {
			rounds[i] = slowness * math.Exp(drift+0.06*random.NormFloat64())
		}
		return runOf(rounds...)
	}
	const trials = 100
	falseAlarms, caught := 0, 0
	for range trials {
		baseline := noisy(1)
		if Compare(baseline, noisy(1), 10).Regression {
			falseAlarms++
		}
		if Compare(baseline, noisy(1.4), 10).Regression {
			caught++
		}
	}
	if falseAlarms > 2 || caught < 95 {
		t.Errorf("in %d trials: %d false alarms, and %d slow-downs of 40%% caught", trials, falseAlarms, caught)
	}
}

func TestFailuresAreARegression(t *testing.T) {
	for _, c := range []struct {
		before, after int
		want          bool
	}{{0, 1, true}, {10, 12, false}, {10, 40, true}, {10, 0, false}, {90, 100, true}} {
		then, now := runOf(1, 1, 1), runOf(1, 1, 1)
		then.Levels[0].OK, then.Levels[0].Failed = 100-c.before, c.before
		now.Levels[0].OK, now.Levels[0].Failed = 100-c.after, c.after
		if got := Compare(then, now, 10).Regression; got != c.want {
			t.Errorf("%d%% to %d%% failed: regression is %t", c.before, c.after, got)
		}
	}
}

const baselineV1 = "testdata/baseline-v1.json"

// The fixture came from a real llama-server. It is never changed: every release must open it.
func TestVersion1BaselineOpens(t *testing.T) {
	baseline, err := OpenBaseline(baselineV1)
	if err != nil {
		t.Fatal(err)
	}
	run, _ := OpenBaseline(baselineV1)
	run.Setup.Slots, run.Setup.MaxTokens = new(4), 99
	for _, round := range run.Levels[1].Rounds {
		*round.ReplyP50 *= 10
	}
	comparison := Compare(baseline, run, 10)
	want := []string{"slots was 2, and is now 4", "output cap was 16 tokens, and is now 99 tokens"}
	if !slices.Equal(comparison.Differences, want) {
		t.Errorf("differences: got %q, want %q", comparison.Differences, want)
	}
	if len(comparison.Changes) != 2*len(figures) {
		t.Errorf("%d figures were compared", len(comparison.Changes))
	}
	for _, change := range comparison.Changes {
		if (change.Verdict == Worse) != (change.Clients == 4 && change.Figure == "reply_p50_ms") {
			t.Errorf("%s, %s: %s", change.Load, change.Figure, change.Verdict)
		}
	}
	if err := (&Workload{Clients: []int{3, 5}}).Comparable(baseline); err == nil {
		t.Error("a run with no level in common is comparable")
	}
}

func TestOtherFilesAreRefusedAndNotReplaced(t *testing.T) {
	for text, want := range map[string]string{
		`{"bench_version":2,"levels":"new"}`:  "version 2",
		`{"bench_version":1,"levels":[{}]}`:   "damaged",
		`{"bench_version":1,"levels":[{"ok":`: "not a baseline",
		"my notes":                            "not a baseline",
	} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, opening := OpenBaseline(path)
		for _, err := range []error{opening, CheckReplaceable(path)} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", text, err, want)
			}
		}
	}
}

func FuzzBaseline(f *testing.F) {
	text, err := os.ReadFile(baselineV1)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(text)
	f.Add([]byte(`{"bench_version":1,"levels":[{"ok":1,"rounds":[{"ttft_p50_ms":1e-300},{"ttft_p50_ms":1e300},{"ttft_p50_ms":1}]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		baseline, err := parseBaseline(text)
		if err != nil {
			return
		}
		run := runOf(1, 1.1, 1.2)
		run.Comparison = Compare(baseline, run, 10)
		if err := run.WriteJSON(new(bytes.Buffer)); err != nil {
			t.Error(err)
		}
	})
}
