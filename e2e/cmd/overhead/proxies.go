package main

import (
	"fmt"
	"os"

	"waitscope/e2e/internal/rig"
)

const (
	bare      = "bare"
	waitscope = "waitscope"

	maxStreams      = 5000
	keptConnections = 128
)

// Each proxy is set up as its manual advises for streams, without a log. The arguments are its own
// address, the server's, and a scratch folder.
const (
	nginxConfig = `daemon off; master_process off; pid %[3]s/pid; error_log stderr;
events { worker_connections 12000; }
http {
	access_log off;
	client_body_temp_path %[3]s; proxy_temp_path %[3]s; fastcgi_temp_path %[3]s; uwsgi_temp_path %[3]s; scgi_temp_path %[3]s;
	upstream model { server %[2]s; keepalive 128; }
	server {
		listen %[1]s;
		client_max_body_size 0;
		location / {
			proxy_pass http://model;
			proxy_http_version 1.1;
			proxy_set_header Connection "";
			proxy_buffering off;
			proxy_request_buffering off;
		}
	}
}
`
	haproxyConfig = `global
	maxconn 6000
listen model
	mode http
	option http-no-delay
	timeout connect 10s
	timeout client 2m
	timeout server 2m
	bind %[1]s
	server model %[2]s
`
	caddyConfig = `{
	admin off
	servers {
		enable_full_duplex
	}
}
http://%[1]s {
	bind 127.0.0.1
	reverse_proxy %[2]s {
		transport http {
			keepalive_idle_conns_per_host 128
		}
	}
}
`
)

func (b *benchmark) startProxy(name string) *target {
	if name == waitscope {
		return b.startWaitscope()
	}
	t, address := b.t, rig.FreeAddress(b.t)
	file := func(config string) string {
		return rig.WriteFile(t, name+".conf", fmt.Sprintf(config, address, b.upstream.address, t.TempDir()))
	}
	command := rig.Command{Ready: rig.Answers("http://" + address + "/health")}
	switch name {
	case "nginx":
		command.Path, command.Args = rig.Part(t, name), []string{"-e", "stderr", "-c", file(nginxConfig)}
	case "haproxy":
		command.Path, command.Args = rig.Part(t, name), []string{"-db", "-f", file(haproxyConfig)}
	case "caddy":
		command.Path, command.Args = rig.Part(t, name), []string{"run", "--adapter", "caddyfile", "--config", file(caddyConfig)}
	case bare:
		self, err := os.Executable()
		rig.Must(t, err)
		command.Path, command.Args = self, []string{bareMode, address, b.upstream.address}
	}
	return newTarget(name, "http://"+address, rig.Start(t, command))
}

// startWaitscope runs it as it is deployed: default settings, with a key and a collector.
func (b *benchmark) startWaitscope() *target {
	b.collector = rig.StartCollector(b.t)
	b.proxy = rig.StartProxy(b.t, rig.ProxyOptions{
		Server: &rig.Server{URL: "http://" + b.upstream.address, Key: rig.ServerKey},
		Binary: b.binary,
		Env:    []string{"WAITSCOPE_REQUEST_LOG=", "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + b.collector.GRPCAddress},
	})
	b.proxy.AwaitServer()
	return newTarget(waitscope, b.proxy.URL, b.proxy.Process)
}

// checkEverythingWasOn stops waitscope, and fails the run if it was measured with a part of its work left out.
func (b *benchmark) checkEverythingWasOn() {
	if status := rig.Post(b.t, b.proxy.URL+"/v1/chat/completions", "", "{}").Status; status != 401 {
		b.t.Errorf("keys were off: a request without one got %d", status)
	}
	b.proxy.Stop()
	if rig.Output(b.t, b.proxy.Subcommand("history", "--json")) == "" {
		b.t.Errorf("the history is empty")
	}
	exported := map[string]bool{}
	rig.Eventually(b.t, "the collector to hold measured and scraped metrics", func() bool {
		for _, point := range b.collector.Points() {
			exported[point.Name] = true
		}
		return exported["gen_ai.server.time_to_first_token"] && exported["llamacpp:requests_deferred"]
	})
}
