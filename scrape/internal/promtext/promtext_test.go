package promtext

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
)

const good = "# HELP a First.\n# TYPE a counter\na 1\n# TYPE z gauge\nz{x=\"y\"} 2\n"

func TestSavedAndServedFormsReadLikeACleanPage(t *testing.T) {
	quoted, _ := json.Marshal(good)
	for form, page := range map[string]string{
		"clean":            good,
		"CRLF":             strings.ReplaceAll(good, "\n", "\r\n"),
		"byte order mark":  "\ufeff" + good,
		"trailing blanks":  strings.ReplaceAll(good, "\n", " \t\n\n"),
		"no final newline": strings.TrimSpace(good),
		"JSON string":      string(quoted),
		"repeated TYPE":    good + "# TYPE a gauge\n# HELP a Second.\n",
		"late TYPE":        "a 1\nz{x=\"y\"} 2\n# TYPE a counter\n# HELP a First.\n# TYPE z gauge\n",
	} {
		families, skipped, err := Parse([]byte(page))
		if err != nil || skipped != 0 || len(families) != 2 {
			t.Errorf("%s: %d families, %d skipped, %v", form, len(families), skipped, err)
			continue
		}
		a, z := families["a"], families["z"]
		if a.GetHelp() != "First." || a.Metric[0].GetCounter().GetValue() != 1 || z.Metric[0].GetGauge().GetValue() != 2 {
			t.Errorf("%s: got %v and %v", form, a, z)
		}
	}
}

func TestABadLineCostsOnlyItself(t *testing.T) {
	for _, bad := range []string{
		"m", "m oops", "m{x=\"open} 1", "m.n 1", "m{x=\"1\",x=\"2\"} 1", "m 1 2 3", "{} 1", "m{x=\"\xff\"} 1",
		"h_bucket{le=\"wide\"} 1", "<html>", "a{", "\x00",
	} {
		page := "# TYPE h histogram\n# TYPE i info\n" + strings.Replace(good, "# TYPE z", strings.Repeat(bad+"\n", 50)+"# TYPE z", 1)
		families, skipped, err := Parse([]byte(page))
		if err != nil || skipped != 50 || len(families) != 2 || len(families["a"].GetMetric()) != 1 || len(families["z"].GetMetric()) != 1 {
			t.Errorf("%q: %v, %d skipped, %v", bad, families, skipped, err)
		}
	}
}

func TestTheLimitOfBadLines(t *testing.T) {
	page := good + strings.Repeat("?\n", maxBadLines)
	if families, _, err := Parse([]byte(page)); err != nil || len(families) != 2 {
		t.Errorf("at the limit: %v, %v", families, err)
	}
	if families, _, err := Parse([]byte(page + "?")); err == nil {
		t.Errorf("past the limit: %v", families)
	}
}

func TestSignedNaN(t *testing.T) {
	for _, value := range []string{"-nan", "-nan(ind)", "nan"} {
		families, _, err := Parse([]byte("# TYPE n gauge\nn " + value + "\n" + good))
		if err != nil || len(families) != 3 || !math.IsNaN(families["n"].Metric[0].GetGauge().GetValue()) {
			t.Errorf("%s: %v, %v", value, families, err)
		}
	}
}

func TestACounterNamedLikeAHistogramsPartStaysACounter(t *testing.T) {
	families, _, err := Parse([]byte("# TYPE r histogram\nr_sum 1\n# TYPE r_count counter\nr_count 7\n"))
	if err != nil || families["r_count"].GetMetric()[0].GetCounter().GetValue() != 7 {
		t.Errorf("got %v, %v", families, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{good, "m -nan\r\n", "# TYPE h histogram\nh_bucket{le=\"1\"} 1.5\nh_count -1\n", "{\"a.b\"} 1\n{} 2", "# TYPE \"s\" summary\ns{quantile=\"x\"} 1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, noise string) {
		if strings.Contains(noise, "sentinel") || strings.Count(noise, "\n") >= maxClashes-1 {
			t.Skip()
		}
		families, _, err := Parse([]byte("before_sentinel 1\n" + noise + "\nafter_sentinel 2\n"))
		if err != nil {
			t.Fatal(err)
		}
		for name, want := range map[string]float64{"before_sentinel": 1, "after_sentinel": 2} {
			if got := families[name].GetMetric(); len(got) != 1 || got[0].GetUntyped().GetValue() != want || len(got[0].GetLabel()) > 0 {
				t.Fatalf("%s is %v", name, got)
			}
		}
	})
}
