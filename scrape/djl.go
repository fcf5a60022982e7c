package scrape

import (
	"strings"

	"github.com/tidwall/gjson"
)

// DJL Serving has no gauge of running or waiting requests, and no token counter.
var djl = kind{
	name:        KindDJL,
	probe:       probeDJL,
	metricsPath: "/server/metrics",
	enable:      "start DJL Serving with SERVING_PROMETHEUS=true, and give a separate management address as --metrics-url",
	prefixes:    []string{"DJLServingStart"},
	names: names{
		unprefixed:  true,
		requests:    "Response_2XX_total + Response_4XX_total + Response_5XX_total | Response_4XX_total + Response_5XX_total",
		queueTime:   "QueueTime",
		requestTime: "RequestLatency",
		perSecond:   1e6,
		build:       labelOf{"DJLServingStart_total", "Version"},
	},
}

// probeDJL reads /ping, which holds a status for each model and is 200 while they load.
func probeDJL(ask *asker) facts {
	reply := ask.get("/ping")
	models := reply.Field("@this")
	found := facts{reply: reply, recognised: models.IsObject()}
	total, pending := 0, 0
	models.ForEach(func(model, state gjson.Result) bool {
		total++
		found.model = name(model)
		found.recognised = found.recognised && state.Get("status").Type == gjson.String
		if strings.EqualFold(state.Get("status").String(), "pending") {
			pending++
		}
		return found.recognised
	})
	if total != 1 || !found.recognised {
		found.model = ""
	}
	found.recognised = found.recognised && total > 0 || reply.Status == 200 && models.Raw == "{}"
	found.loading = found.recognised && total > 0 && pending == total
	return found
}
