package serve_test

import (
	"math"
	"strings"
	"testing"

	"waitscope/e2e/internal/rig"
)

func TestOllamaLoadIsNotQueue(t *testing.T) {
	server := rig.StartOllama(t, rig.ServerOptions{Slow: true})
	p := inFront(t, server, "--scrape-interval=100ms")
	generate := func(coldStart any) {
		t.Helper()
		// Ollama streams unless it is told not to.
		reply := rig.Post(t, p.URL+"/api/generate", rig.ClientKey, `{"model":"tiny","prompt":"the queue","options":{"num_predict":100}}`)
		checkStatus(t, "/api/generate", reply, 200)
		record := p.Record(reply.ID())
		checkRecord(t, record, fields{"outcome": "ok", "stream": true, "cold_start": coldStart, "queue_source": "derived", "output_tokens": 100})
		if coldStart == nil {
			return
		}
		load, stated := known(t, "load time", record.LoadMs), lastValue(reply.Body, "load_duration").Float()/1e6
		if math.Abs(load-stated) > stated/10 || *record.QueueMs > load {
			t.Errorf("load %.0f ms and queue %.0f ms, on an idle server that states a load of %.0f ms", load, *record.QueueMs, stated)
		}
	}
	awaitLoaded := func(want bool) {
		t.Helper()
		rig.Eventually(t, "the status to follow the model", func() bool {
			rig.Get(t, p.URL+"/api/ps", rig.ClientKey)
			return rig.Get(t, p.AdminURL+"/api/status", "").JSON("model_loaded").Bool() == want
		})
	}

	generate(true)
	awaitLoaded(true)
	generate(nil)
	checkStatus(t, "unloading", rig.Post(t, server.URL+"/api/generate", "", `{"model":"tiny","keep_alive":0}`), 200)
	awaitLoaded(false)
	generate(true)
}

func TestRequestUsageOnOllama(t *testing.T) {
	server := rig.StartOllama(t, rig.ServerOptions{})
	plain, asking := inFront(t, server), inFront(t, server, "--request-usage")
	body := chatBody(10, true)

	unasked := rig.Post(t, plain.URL+chatPath, rig.ClientKey, body)
	checkRecord(t, plain.Record(unasked.ID()), fields{"outcome": "ok", "output_tokens": 10, "tokens_source": "counted", "input_tokens": nil})

	hidden := rig.Post(t, asking.URL+chatPath, rig.ClientKey, body)
	if strings.Contains(hidden.Body, `"usage"`) || strings.Count(hidden.Body, "\n") != strings.Count(unasked.Body, "\n") ||
		!strings.HasSuffix(hidden.Body, "data: [DONE]\n\n") {
		t.Errorf("the client can tell that usage was asked for:\n%s", hidden.Body)
	}

	wanted := rig.Post(t, asking.URL+chatPath, rig.ClientKey, `{"stream_options":{"include_usage":true},`+body[1:])
	input := lastValue(wanted.Body, "usage.prompt_tokens").Int()
	if input == 0 {
		t.Errorf("a client that asked for usage did not get it:\n%s", wanted.Body)
	}
	for _, reply := range []rig.Reply{hidden, wanted} {
		checkRecord(t, asking.Record(reply.ID()), fields{"outcome": "ok", "output_tokens": 10, "tokens_source": "server", "input_tokens": input})
	}
}

// Ollama answers 403 to a Host or an Origin that it does not know.
func TestOllamaUnderAnotherName(t *testing.T) {
	const origin = "https://chat.example"
	p := inFront(t, rig.StartOllama(t, rig.ServerOptions{}), "--cors-origins="+origin)
	request := rig.NewRequest(t, p.URL+chatPath, rig.ClientKey, chatBody(2, false))
	request.Host = "models.example"
	request.Header.Set("Origin", origin)
	reply := rig.Do(t, request)
	checkStatus(t, "a browser's request", reply, 200)
	if got := reply.Header.Values("Access-Control-Allow-Origin"); len(got) != 1 || got[0] != origin {
		t.Errorf("Access-Control-Allow-Origin is %q", got)
	}
}
