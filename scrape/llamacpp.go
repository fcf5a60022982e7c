package scrape

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"waitscope/internal/server/localproc"
)

const maxModels = 256 // loaded at once, on one server

var llamaCpp = kind{
	name:        KindLlamaCpp,
	probe:       probeLlamaCpp,
	ruleOut:     true, // /metrics wakes it
	metricsPath: "/metrics",
	enable:      "start llama-server with --metrics",
	prefixes:    []string{"llamacpp:"},
	gauges:      []string{"llamacpp:n_tokens_max", "llamacpp:n_past_max", "llamacpp:n_busy_slots_per_decode"},
	names: names{
		running:      "requests_processing",
		waiting:      "requests_deferred",
		kvCacheUsage: "kv_cache_usage_ratio",
		inputTokens:  "prompt_tokens_total + prompt_tokens_cached_total",
		outputTokens: "tokens_predicted_total",
		cacheHits:    "prompt_tokens_cached_total",
		cacheLookups: "prompt_tokens_total + prompt_tokens_cached_total",
	},
}

func probeLlamaCpp(ask *asker) facts {
	reply := ask.get("/props")
	props := reply.Field("@this")
	message := props.Get("error.message").String()
	found := facts{
		reply:   reply,
		build:   name(props.Get("build_info")),
		loading: reply.Status == http.StatusServiceUnavailable && strings.EqualFold(message, "Loading model"),
	}
	router := props.Get("role").String() == "router"
	found.recognised = router || found.loading || reply.Header.Get("Server") == "llama.cpp" ||
		props.Get("default_generation_settings").IsObject() || props.Get("total_slots").Exists() ||
		props.Get("is_sleeping").IsBool()
	if router {
		probeRouter(ask, &found)
		return found
	}
	file := name(props.Get("model_path"))
	found.model = cmp.Or(name(props.Get("model_alias")), file[strings.LastIndexAny(file, `/\`)+1:])
	found.slots, found.contextSize = slotsAndContext(props)
	found.asleep = props.Get("is_sleeping").Bool()
	return found
}

func slotsAndContext(props gjson.Result) (slots, contextSize *int) {
	return positive(props.Get("total_slots")), positive(props.Get("default_generation_settings.n_ctx"))
}

func probeRouter(ask *asker, found *facts) {
	found.models, found.pages = []Model{}, []string{}
	for _, entry := range ask.get("/v1/models").Field("data").Array() {
		model := Model{Name: name(entry.Get("id"))}
		state := entry.Get("status.value").String()
		var args []string
		for _, arg := range entry.Get("status.args").Array() {
			args = append(args, arg.String())
		}
		found.sleeps = found.sleeps || state == "sleeping" || localproc.LlamaLaunch(args, nil).SleepTimer
		if (state == "loaded" || state == "sleeping") && len(found.pages) < maxModels {
			// Some builds list a sleeping model as loaded, so the model itself is asked.
			reply := ask.get("/props" + modelQuery(model.Name))
			props := reply.Field("@this")
			model.Slots, model.ContextSize = slotsAndContext(props)
			asleep := state == "sleeping" || props.Get("is_sleeping").Bool()
			model.Loaded = reply.OK() && !asleep
			found.sleeps = found.sleeps || asleep
		}
		if model.Loaded {
			found.pages = append(found.pages, model.Name)
		}
		found.models = append(found.models, model)
	}
}

// modelQuery addresses one of a router's models without loading it.
func modelQuery(model string) string {
	return "?" + url.Values{"model": {model}, "autoload": {"false"}}.Encode()
}
