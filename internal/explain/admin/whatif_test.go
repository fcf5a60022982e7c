package admin

import (
	"strconv"
	"strings"
	"testing"
)

func TestWhatIf(t *testing.T) {
	f := newFixture()
	for i := range 20 {
		f.History.Add(served(strconv.Itoa(i), "batch", 0, float64(i)*1000, 1000))
	}
	const path = "/api/whatif?from=2026-03-01T12:00:00Z&to=2026-03-01T12:01:00Z&"
	answer := f.get(path+"servers=2,4&buckets=3").expect(t, 200, "")
	if got := answer.json("setups.#.predicted.wait_p95_ms").Raw; got != "[9100,4100]" {
		t.Errorf("the p95s are %s", got)
	}
	if got := answer.json("predicted.timeline").Raw; got != "[9100,null,null]" {
		t.Errorf("the timeline is %s", got)
	}
	for query, want := range map[string]string{
		"max_concurrent=many": "max_concurrent must be auto, off or",
		"without=bob":         "sent nothing in this range",
		"slot=2":              "There is no parameter",
	} {
		if got := f.get(path+query).expect(t, 400, "invalid_parameter").json("error.message").String(); !strings.Contains(got, want) {
			t.Errorf("%s: %s", query, got)
		}
	}
}
