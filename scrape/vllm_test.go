package scrape

import (
	"os"
	"strings"
	"testing"
)

// vllmPage returns a page of vLLM 0.35.0. Fourteen prompts of 950 tokens with nothing in common
// overfilled its KV cache; after that, one of 640 tokens was sent twice.
func vllmPage(t *testing.T, name string) string {
	t.Helper()
	page, err := os.ReadFile("testdata/vllm/" + name + ".prom")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func TestVLLMsOwnPages(t *testing.T) {
	for name, want := range map[string]string{
		"idle": "running=0 waiting=0 kv=0 in=0 out=0 retractions=0 requests=0 queue=0/0 ttft=0/0 e2e=0/0",
		"kv-pressure": "running=8 waiting=0 kv=0.9863281 hit=0 in=13300 out=2812 retractions=2 requests=6 " +
			"queue=0.10943/6 ttft=28.266/14 e2e=25.255/6",
		"after-load": "running=0 waiting=0 kv=0 hit=0.04279835 in=14580 out=5604 retractions=5 requests=16 " +
			"queue=24.631/16 ttft=28.343/16 e2e=90.033/16",
	} {
		t.Run(name, func(t *testing.T) { wantPage(t, vllmPage(t, name), KindVLLM, want) })
	}
}

func TestAPreemptedRequestIsNoCacheHit(t *testing.T) {
	lookups := "vllm:prefix_cache_hits_total 28\nvllm:prefix_cache_queries_total 100\nvllm:prompt_tokens_total 70\n"
	for page, want := range map[string]string{
		"vllm:num_preemptions_total 0":                                    "hit=0.28 in=70 retractions=0",
		"vllm:num_preemptions_total 3":                                    "in=70 retractions=3",
		"vllm:num_preemptions_total 3\nvllm:prompt_tokens_cached_total 0": "hit=0 in=70 retractions=3",
	} {
		wantFigures(t, pollPage(t, lookups+page, Options{}).Figures, want)
	}
}

func TestARefusedKeyIsTheOnlyHintWhileThePageCanBeRead(t *testing.T) {
	server := newMock(t, routes{
		"/v1/models": {status: 401, body: `{"error":"Unauthorized"}`},
		"/metrics":   {status: 200, body: vllmPage(t, "idle")},
	})
	snapshot := poll(t, server.scraper(t, Options{Key: "wrong", KeyName: "THE_KEY"}))
	wantProblem(t, snapshot, "401", "check the key in THE_KEY")
	if snapshot.Kind != KindVLLM || strings.Contains(snapshot.Problem.Error(), "metrics") {
		t.Errorf("kind %s: %v", snapshot.Kind, snapshot.Problem)
	}
}
