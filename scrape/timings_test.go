package scrape

import (
	"fmt"
	"testing"
)

func TestTimingsOfTheServersOwnPages(t *testing.T) {
	const vllmTimings = "24.631/16 1.847/16 61.743/16 28.343/16 90.033/16 0.000/0 "
	vllmPage := recorded(t, "vllm/after-load.prom")
	for name, c := range map[string]struct {
		kind   Kind
		served routes
		want   string
	}{
		"vLLM":                             {KindVLLM, routes{"/metrics": vllmPage, "/metrics/": vllmPage}, vllmTimings},
		"vLLM that cannot filter its page": {KindVLLM, routes{"/metrics": vllmPage}, vllmTimings},
		"SGLang":                           {KindSGLang, routes{"/metrics": recorded(t, "sglang/metrics.prom")}, "0.053/20 0.357/20 0.000/0 0.783/20 1.472/16 0.136/8 "},
		"DJL Serving, in microseconds": {
			KindDJL, routes{"/server/metrics": recorded(t, "djl/metrics.prom")}, "5.618/20 0.000/0 0.000/0 0.000/0 9.776/19 0.000/0 ",
		},
	} {
		scraper := newMock(t, c.served.with("/v1/models", modelList("x")).with("/ping", answer{body: "{}"})).
			scraper(t, Options{Kind: c.kind})
		poll(t, scraper)
		timings, err := scraper.ReadTimings(t.Context())
		var got string
		for _, timing := range []Timing{timings.Queue, timings.Prefill, timings.Decode, timings.TTFT, timings.E2E, timings.UnstreamedTPOT} {
			got += fmt.Sprintf("%.3f/%d ", timing.Seconds, timing.Count)
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %q, want %q: %v", name, got, c.want, err)
		}
	}
}
