package main

import (
	"fmt"
	"regexp"
	"strings"

	"waitscope/e2e/internal/rig"
)

// serverKind is all that differs between the servers.
type serverKind struct {
	name  string
	start func(t rig.T, model string, incident incident) *rig.Server
	// unload has the model leave memory, and returns once it has.
	unload func(t rig.T, server *rig.Server)
	// statesSlots is false if the proxy must be told them, as the docs say.
	statesSlots bool
	// hasGauges says that it counts its requests, which is the only proof of outside traffic.
	hasGauges bool

	// A reply on the timed route states the server's work. On the other the proxy can only estimate.
	timedRoute, untimedRoute string

	// Settings that the advice must name.
	slotsSetting, cacheSetting, keepSetting string

	// Lines of its log: work on a prompt began, some of that prompt was cached, a model was loaded.
	began, cached, loaded *regexp.Regexp
}

var serverKinds = []*serverKind{
	{
		name: "llamacpp", statesSlots: true, hasGauges: true,
		start: func(t rig.T, model string, incident incident) *rig.Server {
			args := append([]string{"--cache-ram", "0", "-lv", "4", "--log-prefix", "--log-timestamps"}, incident.llamaArgs...)
			return rig.StartLlama(t, rig.ServerOptions{File: model, Slots: incident.slots, Args: args})
		},
		unload: func(t rig.T, server *rig.Server) {
			rig.Eventually(t, "llama-server to sleep", func() bool {
				return rig.Get(t, server.URL+"/props", server.Key).JSON("is_sleeping").Bool()
			})
		},
		timedRoute: "/v1/chat/completions", untimedRoute: "/v1/messages",
		slotsSetting: "--parallel", cacheSetting: "--cache-ram", keepSetting: "--sleep-idle-seconds",
		began:  regexp.MustCompile(`new prompt, .* task.n_tokens = (\d+)`),
		cached: regexp.MustCompile(`cached n_tokens = (\d+), memory_seq_rm`),
		loaded: regexp.MustCompile(`load_model: initializing slots`),
	},
	{
		name: "ollama",
		start: func(t rig.T, model string, incident incident) *rig.Server {
			env := []string{"OLLAMA_DEBUG=1", "OLLAMA_MAX_LOADED_MODELS=1"}
			return rig.StartOllama(t, rig.ServerOptions{File: model, Slots: incident.slots, Env: env})
		},
		unload: func(t rig.T, server *rig.Server) {
			rig.Post(t, server.URL+"/api/generate", "", fmt.Sprintf(`{"model":%q,"keep_alive":0}`, rig.Model))
			rig.Eventually(t, "Ollama to unload the model", func() bool {
				return !strings.Contains(rig.Get(t, server.URL+"/api/ps", "").Body, rig.Model)
			})
		},
		timedRoute: "/api/chat", untimedRoute: "/v1/chat/completions",
		slotsSetting: "OLLAMA_NUM_PARALLEL", cacheSetting: "OLLAMA_NUM_PARALLEL", keepSetting: "OLLAMA_KEEP_ALIVE",
		began:  regexp.MustCompile(`"loading cache slot" .* prompt=(\d+)`),
		cached: regexp.MustCompile(`"loading cache slot" .* used=(\d+)`),
		loaded: regexp.MustCompile(`msg="loaded runners"`),
	},
}

// eitherRoute takes the two in turn.
func (k *serverKind) eitherRoute(turn int) string {
	if turn%2 == 0 {
		return k.timedRoute
	}
	return k.untimedRoute
}
