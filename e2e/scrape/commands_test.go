package scrape_test

import (
	"testing"

	"github.com/tidwall/gjson"

	"waitscope/e2e/internal/rig"
)

func TestCommandsOnLlama(t *testing.T) {
	for name, old := range map[string]bool{"newest": false, "oldest": true} {
		t.Run(name, func(t *testing.T) {
			server := rig.StartLlama(t, rig.ServerOptions{Old: old, Slots: 2, Args: []string{"--slots"}, Env: []string{"LLAMA_ARG_N_GPU_LAYERS=0"}})
			const line = `^01 \| active=0 \| waiting=0 \| generated_total=`
			check(t, inspect(t, server, "sample", "--samples", "2", "--interval", "10ms"), 0, line+`0\n02 `, `0 tokens generated`)
			generate(t, server.URL, server.Key, rig.Model, 7)

			status := inspect(t, server, "status", "--json", "--slots")
			checkSummary(t, status, `server="llamacpp" model_loaded=true threads=1 ctx_size=4096 gpu_layers=0 embeddings=false
				completion_tokens=7 embedding_tokens=null total_requests=null slots=2 running=0 waiting=0 memory_source="process"
				slot_states.#=2 slot_states.0.processing=false`)
			if gjson.Get(status.Stdout, "memory_usage_mb").Float() < 1 {
				t.Errorf("no memory in %s", status.Stdout)
			}
			check(t, inspect(t, server, "doctor"), 0, `ok +server +llamacpp`, `ok +key +the server accepts it`, `ok +metrics`, `ok +exposure`)

			wrongKey := &rig.Server{URL: server.URL, Key: "wrong"}
			check(t, inspect(t, wrongKey, "sample"), 1, `HTTP 401.*LOCAL_MODEL_API_KEY.*--metrics`)
			check(t, inspect(t, wrongKey, "status"), 1, `HTTP 401`)
			check(t, inspect(t, wrongKey, "doctor"), 1, `fail +key`)

			p := startProxy(t, rig.ProxyOptions{Server: server})
			generate(t, p.URL, rig.ClientKey, rig.Model, 5)
			awaitSummary(t, p, `completion_tokens=12 running=0 total_requests=1 embedding_tokens=0 threads=1`)
			for _, base := range []string{p.URL, p.AdminURL} {
				check(t, rig.Run(t, p.Subcommand("sample", "--samples", "1", "--base", base)), 0, line+`12\n`)
			}
			checkSummary(t, rig.Run(t, p.Subcommand("status", "--json", "--slots", "--base", p.URL)), `slots=2 memory_usage_mb=null slot_states.#=2`)
			check(t, rig.Run(t, p.Subcommand("status", "--base", p.AdminURL)), 0, `total_requests +1 \(proxy\)`)
		})
	}
}

func TestCommandsWithoutMetrics(t *testing.T) {
	server := rig.StartLlama(t, rig.ServerOptions{NoMetrics: true, Args: []string{"--embeddings", "--pooling", "mean"}})
	check(t, inspect(t, server, "sample"), 1, `HTTP 501.*--metrics.*LOCAL_MODEL_API_KEY`)
	check(t, inspect(t, server, "doctor"), 1, `ok +key`, `fail +metrics .*--metrics`)
	checkSummary(t, inspect(t, server, "status", "--json"), `model_name="tiny" embeddings=true running=null`)

	p := startProxy(t, rig.ProxyOptions{Server: server})
	tokens := rig.Post(t, p.URL+"/v1/embeddings", rig.ClientKey, `{"input":"hello there"}`).JSON("usage.prompt_tokens").Raw
	awaitSummary(t, p, `up=true running=0 running_source="proxy" embedding_tokens=`+tokens)
}

func TestCommandsOnOllama(t *testing.T) {
	server := rig.StartOllama(t, rig.ServerOptions{})
	checkSummary(t, inspect(t, server, "status", "--json"), `server="ollama" model_loaded=false running=null memory_source="process"`)
	check(t, inspect(t, server, "sample", "--samples", "1"), 0, `^01 \| active=- \| waiting=- \| generated_total=-\n`)
	check(t, inspect(t, server, "doctor"), 0, `warn +server .*--server-slots`, `ok +metrics`, `ok +exposure`)

	p := startProxy(t, rig.ProxyOptions{Server: server, Args: []string{"--server-slots", "1"}})
	generate(t, p.URL, rig.ClientKey, rig.Model, 6)
	const loaded = `model_loaded=true model_name="tiny:latest" ctx_size=4096 gpu_layers=0 memory_source="server"`
	awaitSummary(t, p, loaded+` slots=1 completion_tokens=6`)
	checkSummary(t, rig.Run(t, p.Subcommand("status", "--json", "--base", p.URL)), loaded)
	check(t, rig.Run(t, p.Subcommand("sample", "--samples", "1", "--base", p.AdminURL)), 0, `^01 \| active=0 \| waiting=0 \| generated_total=6\n`)
}

func TestDoctorTriesTheCollector(t *testing.T) {
	server, collector := rig.StartLlama(t, rig.ServerOptions{}), rig.StartCollector(t)
	check(t, inspect(t, server, "doctor", "--otlp-endpoint", collector.GRPCAddress), 0, `ok +collector`)
	collector.Kill()
	check(t, inspect(t, server, "doctor", "--otlp-endpoint", collector.GRPCAddress), 1, `fail +collector`)
}
