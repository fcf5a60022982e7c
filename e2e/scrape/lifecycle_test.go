package scrape_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"waitscope/e2e/internal/rig"
)

func TestARestartMovesTheCountersStart(t *testing.T) {
	const counter = "llamacpp:tokens_predicted_total"
	server, collector := rig.StartLlama(t, rig.ServerOptions{}), rig.StartCollector(t)
	p := startProxy(t, rig.ProxyOptions{Server: server, Collector: collector})
	startAt := func(tokens int, total float64) int64 {
		generate(t, p.URL, rig.ClientKey, rig.Model, tokens)
		rig.Eventually(t, "the count at the collector", func() bool { return collector.Total(counter).Value == total })
		return collector.Latest(counter)[0].JSON.Get("startTimeUnixNano").Int()
	}
	first, second := startAt(3, 3), startAt(4, 7)
	server.Restart()
	third := startAt(9, 9) // more than before, so that no counter falls
	if first != second || third <= second {
		t.Errorf("starts: %d, %d, and after the restart %d", first, second, third)
	}
	awaitSummary(t, p, `restarts=1 threads=1 memory_source="process"`)
}

func TestAServerWithASleepTimerSleepsOn(t *testing.T) {
	server := rig.StartLlama(t, rig.ServerOptions{Args: []string{"--sleep-idle-seconds", "3"}})
	p := startProxy(t, rig.ProxyOptions{Server: server})
	generate(t, p.URL, rig.ClientKey, rig.Model, 4)
	awaitSummary(t, p, `state="asleep" model_loaded=false`)
	if !strings.Contains(p.Log(), "sleep timer") {
		t.Errorf("the log does not say so:\n%s", p.Log())
	}
	wakings := strings.Count(server.Log(), "server is exiting sleeping")
	check(t, inspect(t, server, "sample", "--samples", "2", "--interval", "10ms"), 0, `active=-`, `asleep`)
	check(t, inspect(t, server, "status", "--slots"), 0, `state +asleep`)
	check(t, inspect(t, server, "doctor"), 0, `skip +metrics`)
	awaitSummary(t, startProxy(t, rig.ProxyOptions{Server: server}), `state="asleep"`)
	if strings.Count(server.Log(), "server is exiting sleeping") != wakings {
		t.Errorf("it was woken:\n%s", server.Log())
	}

	if record := p.Record(generate(t, p.URL, rig.ClientKey, rig.Model, 4).ID()); !record.ColdStart {
		t.Errorf("not a cold start: %+v", record)
	}
	if strings.Count(server.Log(), "server is exiting sleeping") != wakings+1 {
		t.Errorf("its log no longer shows a waking:\n%s", server.Log())
	}
	awaitSummary(t, p, `completion_tokens=8 restarts=0`)
}

func TestASleepTimerIsSeenInTheLaunchFlags(t *testing.T) {
	p := startProxy(t, rig.ProxyOptions{Server: rig.StartLlama(t, rig.ServerOptions{Args: []string{"--sleep-idle-seconds", "3600"}})})
	awaitSummary(t, p, `state="up" sample_age_ms=null running_source="proxy"`)
	generate(t, p.URL, rig.ClientKey, rig.Model, 4)
	awaitSummary(t, p, `completion_tokens=4 completion_tokens_source="server"`)
}

func TestARoutersModelsAreNotLoaded(t *testing.T) {
	models := t.TempDir()
	for _, name := range []string{"one.gguf", "two.gguf"} {
		rig.Must(t, os.Symlink(rig.PartFile(t, "models/tiny.gguf"), filepath.Join(models, name)))
	}
	server, collector := rig.StartLlama(t, rig.ServerOptions{NoModel: true, Args: []string{"--models-dir", models}}), rig.StartCollector(t)
	p := startProxy(t, rig.ProxyOptions{Server: server, Collector: collector})
	awaitSummary(t, p, `server="llamacpp" model_loaded=false problem=null`)
	check(t, inspect(t, server, "sample", "--samples", "1"), 0, `active=-`, `no model loaded`)

	generate(t, p.URL, rig.ClientKey, "one", 5)
	awaitSummary(t, p, `model_name="one" completion_tokens=5 completion_tokens_source="server" loaded_models=["one"]`)
	checkSummary(t, inspect(t, server, "status", "--json", "--slots"), `running=0 slot_states.0.model="one"`)
	rig.Eventually(t, "the model's series", func() bool {
		points := collector.Latest("llamacpp:tokens_predicted_total")
		return len(points) == 1 && points[0].Attributes["model"] == "one" && points[0].Value == 5
	})
	// Straight to the router, each of these would load the model.
	for path, body := range map[string]string{
		"/props?model=two": "", "/metrics?model=two&autoload=true": "", "/lora-adapters?model=two&a=b;autoload=false": "",
		"/slots?fail_on_no_slot=1&model=two": "", "/tokenize": `{"model":"two","content":"a"}`,
	} {
		if reply := rig.Post(t, p.URL+path, rig.ClientKey, body); !strings.Contains(reply.Body, "not loaded") {
			t.Errorf("%s got %d: %.200s", path, reply.Status, reply.Body)
		}
	}
	if state := rig.Get(t, server.URL+"/v1/models", "").JSON(`data.#(id=="two").status.value`).String(); state != "unloaded" {
		t.Errorf("the other model is %q", state)
	}
}

func TestAServerThatStartsLateAndIsSwapped(t *testing.T) {
	ollama := rig.StartOllama(t, rig.ServerOptions{})
	ollama.Kill()
	p := startProxy(t, rig.ProxyOptions{Server: &rig.Server{URL: ollama.URL, Key: rig.ServerKey}})
	awaitSummary(t, p, `server=null state="down"`)
	llama := rig.StartLlama(t, rig.ServerOptions{Address: strings.TrimPrefix(ollama.URL, "http://")})
	awaitSummary(t, p, `server="llamacpp" slots=1 running_source="server"`)
	llama.Kill()
	ollama.Start()
	generate(t, p.URL, rig.ClientKey, rig.Model, 2)
	awaitSummary(t, p, `server="ollama" slots=null threads=null restarts=1 model_loaded=true problem=null`)
	if page := rig.Get(t, p.AdminURL+"/metrics", "").Body; strings.Contains(page, "requests_deferred") {
		t.Error("the first server's metrics are still served")
	}
}
