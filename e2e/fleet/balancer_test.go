package fleet_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"waitscope/e2e/internal/rig"
)

const balancerConfig = `listen models
	mode http
	timeout connect 10s
	timeout client 1m
	timeout server 1m
	balance roundrobin
	bind %s
`

func TestABalancerBehindTheProxyLosesNothingAndIsNoticed(t *testing.T) {
	const clients, turns = 4, 25
	address := rig.FreeAddress(t)
	config := fmt.Sprintf(balancerConfig, address)
	for i := range 2 {
		server := rig.StartLlama(t, rig.ServerOptions{Slots: 2})
		config += fmt.Sprintf("\tserver s%d %s\n", i, strings.TrimPrefix(server.URL, "http://"))
	}
	rig.Start(t, rig.Command{
		Path: rig.Part(t, "haproxy"), Args: []string{"-db", "-f", rig.WriteFile(t, "haproxy.cfg", config)}, Ready: rig.Listens(address),
	})
	p := rig.StartProxy(t, rig.ProxyOptions{Server: &rig.Server{URL: "http://" + address, Key: rig.ServerKey}})
	p.AwaitServer()

	// Without traffic, the scrapes can keep in step with the balancer and all reach one server.
	rig.Eventually(t, "the status to name the balancer", func() bool {
		rig.Post(t, p.URL+chatPath, rig.ClientKey, chatBody(rig.Model, "a", 2, true))
		return strings.Contains(rig.Run(t, p.Subcommand("status", "--base", p.AdminURL)).Stderr, "several servers behind one address")
	})

	var load sync.WaitGroup
	for client := range clients {
		load.Go(func() {
			for turn := range turns {
				body := chatBody(rig.Model, fmt.Sprint(client, " asks ", turn), 2+client, turn%4 != 0)
				if reply := rig.Post(t, p.URL+chatPath, rig.ClientKey, body); reply.Status != http.StatusOK {
					t.Errorf("got %d: %.200s", reply.Status, reply.Body)
				}
			}
		})
	}
	load.Wait()

	if metrics := rig.Get(t, p.AdminURL+"/metrics", "").Body; !strings.Contains(metrics, "\nwaitscope_server_restarts_total 0\n") {
		t.Errorf("restarts were counted:\n%s", metrics)
	}
}
