package scrape

var tgi = kind{
	name:        KindTGI,
	probe:       probeTGI,
	ruleOut:     true, // its /ping can run the model
	metricsPath: "/metrics",
	enable:      "give the port of TGI's router",
	prefixes:    []string{"tgi_"},
	names: names{
		running:      "batch_current_size",
		waiting:      "queue_size",
		inputTokens:  "request_input_length",
		outputTokens: "request_generated_tokens",
		requests:     "request_success + request_failure",
		queueTime:    "request_queue_duration",
		requestTime:  "request_duration",
	},
}

func probeTGI(ask *asker) facts {
	reply := ask.get("/info")
	info := reply.Field("@this")
	return facts{
		reply: reply,
		recognised: info.Get("model_id").Exists() &&
			(info.Get("max_total_tokens").Exists() || info.Get("router").String() == "text-generation-router"),
		build:       name(info.Get("version")),
		model:       name(info.Get("model_id")),
		contextSize: positive(info.Get("max_total_tokens")),
	}
}
