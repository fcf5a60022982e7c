package scrape

var vllm = kind{
	name:        KindVLLM,
	probe:       probeVLLM,
	metricsPath: "/metrics",
	enable:      "start vLLM without --disable-log-stats",
	prefixes:    []string{"vllm:", "vllm_"},
	names: names{
		running:       "num_requests_running",
		waiting:       "num_requests_waiting",
		kvCacheUsage:  "kv_cache_usage_perc | gpu_cache_usage_perc", // 0 to 1, in spite of the name
		inputTokens:   "prompt_tokens_total",
		outputTokens:  "generation_tokens_total",
		retractions:   "num_preemptions_total",
		requests:      "request_success_total",
		cacheHits:     "prompt_tokens_cached_total",
		cacheLookups:  "prompt_tokens_total",
		rawHits:       "prefix_cache_hits_total | gpu_prefix_cache_hits_total",
		rawLookups:    "prefix_cache_queries_total | gpu_prefix_cache_queries_total",
		cacheHitRatio: "gpu_prefix_cache_hit_rate",
		queueTime:     "request_queue_time_seconds",
		ttft:          "time_to_first_token_seconds",
		requestTime:   "e2e_request_latency_seconds",
	},
}

func probeVLLM(ask *asker) facts {
	found := probeOwner(ask, "vllm")
	if found.recognised {
		found.build = name(ask.get("/version").Field("version"))
	}
	return found
}
