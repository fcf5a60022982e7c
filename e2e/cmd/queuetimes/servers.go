package main

import "waitscope/e2e/internal/rig"

// Where queue times come from.
const (
	sourceNone   = "none"   // the server has no flag for them
	sourceStated = "stated" // its replies hold timings
	sourceSpans  = "spans"  // it sends spans to the proxy
)

// server is one maker's program.
type server struct {
	name    string
	start   func(rig.T, rig.BatchOptions) *rig.BatchServer
	sources []string
	// shortSource is the one that the short form tries.
	shortSource string
	// flags has, for each cause that can be staged on it, a flag that the finding's advice must name.
	flags map[string]string
	// statedOnRequest is the field with which a client asks for timings, where only unstreamed replies have them.
	statedOnRequest string
	gauged          bool // it has gauges of running and waiting requests, and of a KV cache
	heldOutArgs     []string
	needs           string // a variable without which it cannot run
}

var servers = []server{
	{
		name: "vllm", start: rig.StartVLLM, sources: []string{sourceNone, sourceStated, sourceSpans},
		shortSource: sourceStated, gauged: true,
		flags: map[string]string{
			kindBatchFull: "--max-num-seqs", kindKVCacheFull: "--gpu-memory-utilization",
			kindRetractions: "--gpu-memory-utilization", kindPrefillStall: "--max-num-batched-tokens",
			kindPrefillBacklog: "--max-num-batched-tokens",
		},
		heldOutArgs: []string{"--async-scheduling"},
	},
	{
		name: "sglang", start: rig.StartSGLang, sources: []string{sourceNone, sourceStated, sourceSpans},
		shortSource: sourceNone, gauged: true,
		flags: map[string]string{
			kindBatchFull: "--max-running-requests", kindKVCacheFull: "--mem-fraction-static",
			kindRetractions: "--mem-fraction-static", kindPrefillStall: "--chunked-prefill-size",
			kindPrefillBacklog: "--chunked-prefill-size",
		},
		statedOnRequest: "return_meta_info",
	},
	{
		name: "djl", start: rig.StartDJL, sources: []string{sourceNone}, shortSource: sourceNone, needs: rig.DJLVariable,
		flags: map[string]string{
			kindBatchFull: "option.max_rolling_batch_size", kindPrefillStall: "option.max_rolling_batch_prefill_tokens",
		},
	},
}

func serverNames() (names []string) {
	for _, s := range servers {
		names = append(names, s.name)
	}
	return names
}

// usualSettings let the traffic alone decide what runs out: short requests fill the batch, and long
// ones the KV cache.
var usualSettings = rig.BatchOptions{
	Batch: 16, KVTokens: 12288, ChunkTokens: 4096, ContextTokens: 8192, StepMs: 25, PrefillMs: 0.1, DecodeMs: 0.3,
}

// roomySettings have a large batch, and a cache that the traffic here does not fill.
var roomySettings = rig.BatchOptions{
	Batch: 48, KVTokens: 131072, ChunkTokens: 2048, ContextTokens: 8192, StepMs: 40, PrefillMs: 0.1, DecodeMs: 0.3,
}

// heldOutSettings are for checking the estimates, never for tuning them.
func (s server) heldOutSettings() rig.BatchOptions {
	return rig.BatchOptions{
		Batch: 10, KVTokens: 15360, ChunkTokens: 1536, ContextTokens: 8192,
		StepMs: 30, PrefillMs: 0.08, DecodeMs: 0.6, Jitter: 0.1, Args: s.heldOutArgs,
	}
}
