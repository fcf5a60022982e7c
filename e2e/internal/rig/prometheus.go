package rig

import (
	"net/url"

	"github.com/tidwall/gjson"
)

// Prometheus is a running Prometheus server.
type Prometheus struct {
	*Process
	URL string
}

// StartPrometheus runs Prometheus on a configuration file, with an empty database.
func StartPrometheus(t T, configFile string, args ...string) *Prometheus {
	t.Helper()
	address := FreeAddress(t)
	base := "http://" + address
	return &Prometheus{URL: base, Process: Start(t, Command{
		Path: Part(t, "prometheus"),
		Args: append([]string{
			"--config.file", configFile, "--web.listen-address", address, "--storage.tsdb.path", t.TempDir(),
		}, args...),
		Ready: Answers(base + "/-/ready"),
	})}
}

// Query returns the series of an instant query, each with a `metric` object and its number at `value.1`.
func (p *Prometheus) Query(promQL string) []gjson.Result {
	p.t.Helper()
	reply := Get(p.t, p.URL+"/api/v1/query?query="+url.QueryEscape(promQL), "")
	if reply.JSON("status").String() != "success" {
		p.t.Fatalf("Prometheus refuses %s: %s", promQL, reply.Body)
	}
	return reply.JSON("data.result").Array()
}
