package report

import (
	"cmp"
	"strings"

	"waitscope/scrape"
)

// remedies are one kind of server's own settings. Each is a clause in lower case.
type remedies struct {
	batches bool // it runs as many requests as its memory holds, and has no fixed slots

	// What helps:
	moreSlots, moreKVCache, keepPrompts, cacheOn, shorterSteps, longerSteps, keepModels string
	// What makes it give a figure:
	queueTime, gauges, cachedTokens string
}

const askForUsage = "run `waitscope serve` with `--request-usage`"

var anyServer = remedies{
	moreSlots:    "let the server run more requests at once",
	moreKVCache:  "give the server more memory for its KV cache",
	keepPrompts:  "give the server more memory for its prompt cache (llama.cpp's `--cache-ram`), or more slots",
	cacheOn:      "check that the server's prompt cache is on",
	shorterSteps: "have the server read long prompts in smaller chunks",
	longerSteps:  "allow more prompt tokens in a step",
	keepModels:   "keep models loaded for longer (Ollama's `OLLAMA_KEEP_ALIVE`, llama.cpp's `--sleep-idle-seconds`)",
	queueTime: "give `waitscope serve` the server's number of slots as `--server-slots N`, " +
		"or move the wait to the gate with `--max-concurrent N`",
	gauges: "run `waitscope doctor`, which names the flag that the server lacks",
}

var serverRemedies = map[scrape.Kind]remedies{
	scrape.KindLlamaCpp: {
		moreSlots:   "raise llama-server's `--parallel`, and `--ctx-size` with it",
		moreKVCache: "raise llama-server's `--ctx-size`",
		keepPrompts: "raise llama-server's `--cache-ram` (in MiB; 0 turns it off), which keeps a prompt that loses " +
			"its slot, or give each conversation a slot with `--parallel`",
		cacheOn:      "check that llama-server does not have `--no-cache-prompt`, nor the requests `cache_prompt: false`",
		shorterSteps: "lower llama-server's `--batch-size`",
		keepModels:   "raise llama-server's `--sleep-idle-seconds`, and a router's `--models-max`",
		queueTime:    "move the wait to the gate with `--max-concurrent auto`",
		gauges:       "start llama-server with `--metrics`",
	},
	scrape.KindOllama: {
		moreSlots:   "raise `OLLAMA_NUM_PARALLEL`",
		keepPrompts: "raise `OLLAMA_NUM_PARALLEL`, so that each conversation keeps a slot",
		keepModels:  "raise `OLLAMA_KEEP_ALIVE`, and `OLLAMA_MAX_LOADED_MODELS` if memory holds the models together",
		queueTime:   "give `waitscope serve` the server's `OLLAMA_NUM_PARALLEL` as `--server-slots N`",
	},
	scrape.KindVLLM: {
		batches:      true,
		moreSlots:    "raise vLLM's `--max-num-seqs`",
		moreKVCache:  "raise vLLM's `--gpu-memory-utilization`, or halve a token's size with `--kv-cache-dtype fp8`",
		keepPrompts:  "give vLLM more KV cache with `--gpu-memory-utilization`, or spill it with `--kv-offloading-size`",
		cacheOn:      "start vLLM with `--enable-prefix-caching`",
		shorterSteps: "lower vLLM's `--max-num-batched-tokens`, or set `--long-prefill-token-threshold`",
		longerSteps:  "raise vLLM's `--max-num-batched-tokens`",
		queueTime:    "send vLLM's spans, with its `--otlp-traces-endpoint`, to `waitscope serve --otlp-listen`",
		gauges:       "start vLLM without `--disable-log-stats`",
		cachedTokens: "start vLLM with `--enable-prompt-tokens-details`",
	},
	scrape.KindSGLang: {
		batches:      true,
		moreSlots:    "raise SGLang's `--max-running-requests`",
		moreKVCache:  "raise SGLang's `--mem-fraction-static`, and `--max-total-tokens` if that is set",
		keepPrompts:  "give SGLang more KV cache with `--mem-fraction-static`, or spill it with `--enable-hierarchical-cache`",
		cacheOn:      "start SGLang without `--disable-radix-cache`",
		shorterSteps: "start SGLang with `--enable-mixed-chunk`, and lower its `--chunked-prefill-size`",
		longerSteps:  "raise SGLang's `--chunked-prefill-size`",
		queueTime:    "start SGLang with `--enable-metrics`",
		gauges:       "start SGLang with `--enable-metrics`",
		cachedTokens: "start SGLang with `--enable-cache-report`",
	},
	scrape.KindDJL: {
		batches:      true,
		moreSlots:    "raise the model's `option.max_rolling_batch_size` in DJL Serving, or its `maxWorkers`",
		shorterSteps: "lower the model's `option.max_rolling_batch_prefill_tokens` in DJL Serving",
		queueTime:    "start DJL Serving with `SERVING_PROMETHEUS=true`, or move the wait to the gate with `--max-concurrent N`",
	},
	scrape.KindTGI: {
		batches:      true,
		moreSlots:    "raise TGI's `--max-batch-size` or `--max-batch-total-tokens`",
		shorterSteps: "lower TGI's `--max-batch-prefill-tokens`",
		queueTime:    "move the wait to the gate with `--max-concurrent N`",
	},
}

// remedies returns those of the range's server, and general ones where it has none of its own or its
// kind is not known. gauges and cachedTokens stay empty for a server that has no such setting.
func (e *evidence) remedies() remedies {
	own, known := serverRemedies[scrape.Kind(e.serverKind)]
	if !known || e.severalKinds {
		return anyServer
	}
	own.moreKVCache = cmp.Or(own.moreKVCache, anyServer.moreKVCache)
	own.keepPrompts = cmp.Or(own.keepPrompts, "give the server more memory for its prompt cache")
	own.cacheOn = cmp.Or(own.cacheOn, anyServer.cacheOn)
	own.shorterSteps = cmp.Or(own.shorterSteps, anyServer.shorterSteps)
	own.longerSteps = cmp.Or(own.longerSteps, anyServer.longerSteps)
	own.keepModels = cmp.Or(own.keepModels, "keep models loaded for longer")
	return own
}

// gateAdvice says how to have keys take turns.
func (e *evidence) gateAdvice() string {
	const fair = " The gate gives each free slot to the key that has had the least."
	switch {
	case e.gated > 0:
		return "Lower `--max-concurrent` to what the server runs at once, so that the waiting stays at the gate." + fair
	case scrape.Kind(e.serverKind) == scrape.KindOllama && !e.slotsKnown:
		return "Run `waitscope serve` with `--max-concurrent auto`, and with the server's `OLLAMA_NUM_PARALLEL` " +
			"as `--server-slots N`." + fair
	}
	return "Run `waitscope serve` with `--max-concurrent auto`." + fair
}

// sentence begins a clause with a capital, and ends it.
func sentence(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] + "." }
