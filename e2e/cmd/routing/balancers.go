package main

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"waitscope/e2e/internal/rig"
)

const (
	waitscopeName = "waitscope"
	leastconnName = "leastconn"
)

// balancer is a real program, and a model of it for virtual time.
type balancer struct {
	name     string
	start    func(rig.T, []backend) target
	newModel func(*simulation) balancerModel
}

// A margin of 64 requests means nothing to a server with 4 slots, so SGLang's router also runs with
// the settings that did best in virtual time.
var (
	sglangDefault = sglangSettings{loadMargin: 64, leastMatch: 0.3}
	sglangTuned   = sglangSettings{loadMargin: 4, leastMatch: 0.7}
)

var balancers = []balancer{
	{waitscopeName, startWaitscope, newWaitscopeModel},
	{leastconnName, haproxy(""), newLeastconnModel},
	{"sticky", haproxy(stickTable), newStickyModel},
	{"sglang", sglangDefault.start, sglangDefault.newModel},
	{"sglang-tuned", sglangTuned.start, sglangTuned.newModel},
}

// backend is a running server, as its operator knows it.
type backend struct {
	address string
	slots   int
	speed   float64
}

// target is where a client sends its requests.
type target struct{ url, key string }

// startWaitscope gives it the addresses and nothing else.
func startWaitscope(t rig.T, backends []backend) target {
	var upstreams []string
	for i, b := range backends {
		upstreams = append(upstreams, fmt.Sprintf("s%d=http://%s", i, b.address))
	}
	proxy := rig.StartProxy(t, rig.ProxyOptions{
		Server: &rig.Server{Key: rig.ServerKey}, Args: []string{"--upstreams", strings.Join(upstreams, ",")},
	})
	proxy.AwaitServer()
	return target{proxy.URL, rig.ClientKey}
}

const (
	haproxyConfig = `global
	maxconn 4000
listen models
	mode http
	option http-no-delay
	option http-server-close # llama-server closes after a stream without saying so
	timeout connect 10s
	timeout client 5m
	timeout server 5m
	timeout queue 5m
	balance leastconn
	bind %s
`
	stickTable = `	stick-table type string len 16 size 100k
	stick on req.hdr(` + conversationHeader + ")\n"
)

// haproxy is told each server's slots and speed.
func haproxy(rules string) func(rig.T, []backend) target {
	return func(t rig.T, backends []backend) target {
		address := rig.FreeAddress(t)
		var config strings.Builder
		fmt.Fprintf(&config, haproxyConfig+"%s", address, rules)
		for i, b := range backends {
			fmt.Fprintf(&config, "\tserver s%d %s maxconn %d weight %.0f\n", i, b.address, b.slots, 10*b.speed)
		}
		rig.Start(t, rig.Command{
			Path: rig.Part(t, "haproxy"), Args: []string{"-db", "-f", rig.WriteFile(t, "haproxy.cfg", config.String())},
			Ready: rig.Listens(address),
		})
		return target{"http://" + address, rig.ServerKey}
	}
}

func (settings sglangSettings) start(t rig.T, backends []backend) target {
	port := func(address string) string {
		_, port, err := net.SplitHostPort(address)
		rig.Must(t, err)
		return port
	}
	address := rig.FreeAddress(t)
	args := []string{
		"launch", "--policy", "cache_aware", "--log-level", "warn", "--worker-startup-check-interval", "1",
		"--balance-abs-threshold", strconv.Itoa(settings.loadMargin), "--cache-threshold", fmt.Sprint(settings.leastMatch),
		"--host", "127.0.0.1", "--port", port(address),
		"--prometheus-host", "127.0.0.1", "--prometheus-port", port(rig.FreeAddress(t)), "--worker-urls",
	}
	for _, b := range backends {
		args = append(args, "http://"+b.address)
	}
	url := "http://" + address
	rig.Start(t, rig.Command{
		Path: rig.Part(t, "sglang-router"), Args: args, Ready: rig.Listens(address),
		Env: []string{"HF_HUB_OFFLINE=1"}, // it would look for the model's tokenizer
	})
	rig.Eventually(t, "SGLang's router to find its workers", func() bool {
		return len(gjson.Get(rig.Get(t, url+"/workers", "").Body, "workers.#(is_healthy==true)#").Array()) == len(backends)
	})
	return target{url, rig.ServerKey}
}
