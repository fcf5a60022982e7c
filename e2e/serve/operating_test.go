package serve_test

import (
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"waitscope/e2e/internal/rig"
)

func TestExistingProbesGoOnWorking(t *testing.T) {
	const slotProbe = "/slots?fail_on_no_slot=1"
	p := inFront(t, rig.StartLlama(t, rig.ServerOptions{Slow: true}))
	for _, path := range []string{"/health", "/v1/health"} {
		if reply := rig.Get(t, p.URL+path, ""); reply.Status != 200 || reply.JSON("status").String() != "ok" {
			t.Errorf("%s without a key: %d %s", path, reply.Status, reply.Body)
		}
	}
	checkStatus(t, "the slot probe without a key", rig.Get(t, p.URL+slotProbe, ""), 401)
	checkStatus(t, "a client's look at the slots", rig.Get(t, p.URL+"/slots", rig.ClientKey), 403)
	for key, seesSlots := range map[string]bool{rig.ClientKey: false, rig.AdminKey: true} {
		reply := rig.Get(t, p.URL+slotProbe, key)
		if reply.Status != 200 || reply.JSON("0.n_ctx").Exists() != seesSlots {
			t.Errorf("the slot probe with %s: %d %s", key, reply.Status, reply.Body)
		}
	}
	startStream(t, p, endless)
	checkStatus(t, "the slot probe on a busy server", rig.Get(t, p.URL+slotProbe, rig.ClientKey), 503)
	checkStatus(t, "/readyz on a busy server", rig.Get(t, p.AdminURL+"/readyz", ""), 200)
}

// llama-server closes a connection after 100 requests, and after 5 s without one.
func TestConnectionsThatTheServerClosesCauseNoError(t *testing.T) {
	server := rig.StartLlama(t, rig.ServerOptions{Slots: 2, Args: []string{"--threads-http", "32"}})
	// A proxy for each pause, since each pause needs connections of its own.
	pausesMs := []int{4900, 4990, 5000, 5010, 5050, 5500}
	var proxies []*rig.Proxy
	for range pausesMs {
		proxies = append(proxies, inFront(t, server))
	}
	var done sync.WaitGroup
	for i, p := range proxies {
		done.Go(func() {
			client := openAIClient(p)
			for range 2 {
				streamChat(t, client, 2)
				time.Sleep(time.Duration(pausesMs[i]) * time.Millisecond)
			}
			streamChat(t, client, 2)
		})
	}
	done.Wait()
	client := openAIClient(proxies[0])
	for range 210 {
		streamChat(t, client, 2)
	}
}

func TestSIGTERMFinishesStreamsAndFlushesTheLastExport(t *testing.T) {
	const tokens = 150
	collector, server := rig.StartCollector(t), rig.StartLlama(t, rig.ServerOptions{Slow: true})
	p := rig.StartProxy(t, rig.ProxyOptions{
		Server: server, Collector: collector, Args: []string{"--shutdown-timeout=5m"},
		Env: []string{"OTEL_METRIC_EXPORT_INTERVAL=3600000", "OTEL_BSP_SCHEDULE_DELAY=3600000"},
	})
	p.AwaitServer()
	stream := startStream(t, p, tokens)

	server.Signal(syscall.SIGSTOP) // holds the stream open, however slow this machine is
	p.Signal(syscall.SIGTERM)
	rig.Eventually(t, "the proxy to stop being ready", func() bool { return !rig.Answers(p.AdminURL + "/readyz")() })
	server.Signal(syscall.SIGCONT)

	if done, err := stream.finish(); !done || err != nil {
		t.Errorf("the stream was cut: [DONE] %t, error %v", done, err)
	}
	if status := p.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	checkRecord(t, p.Record(stream.id), fields{"outcome": "ok", "output_tokens": tokens})
	rig.Eventually(t, "the request in the last export", func() bool {
		return collector.Total("gen_ai.server.time_to_first_token").Count == 1 && len(collector.Spans()) > 0
	})
	if stored := rig.Output(t, p.Subcommand("history", stream.id, "--json")); !strings.Contains(stored, stream.id) {
		t.Errorf("the history lacks the request")
	}
}

func TestSIGTERMCutsStreamsAtItsLimit(t *testing.T) {
	p := inFront(t, rig.StartLlama(t, rig.ServerOptions{Slow: true}), "--shutdown-timeout=200ms")
	stream := startStream(t, p, endless)
	p.Stop()
	if done, err := stream.finish(); done || err == nil {
		t.Errorf("a cut stream reached the client as whole: [DONE] %t, error %v", done, err)
	}
	checkRecord(t, p.Record(stream.id), fields{"ended_in_phase": "decode", "ttft_ms": present})
}

// llama-server sends CORS headers of its own, for any origin.
func TestOnlyListedOriginsAreAllowed(t *testing.T) {
	const listed = "https://chat.example"
	p := inFront(t, rig.StartLlama(t, rig.ServerOptions{}), "--cors-origins="+listed)
	for origin, want := range map[string]int{listed: 1, "https://other.example": 0} {
		preflight, post := rig.NewRequest(t, p.URL+chatPath, "", ""), rig.NewRequest(t, p.URL+chatPath, rig.ClientKey, chatBody(2, true))
		preflight.Method = http.MethodOptions
		preflight.Header.Set("Access-Control-Request-Method", http.MethodPost)
		for _, request := range []*http.Request{preflight, post} {
			request.Header.Set("Origin", origin)
			reply := rig.Do(t, request)
			allowed := reply.Header.Values("Access-Control-Allow-Origin")
			if len(allowed) != want || want == 1 && (allowed[0] != origin || reply.Status >= 300) {
				t.Errorf("%s from %s: status %d, allowed %q", request.Method, origin, reply.Status, allowed)
			}
		}
	}
}
