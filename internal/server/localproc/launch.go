package localproc

import (
	"slices"
	"strconv"
	"strings"
)

const llamaDefaultPort = 8080

// Launch is what a llama-server was told at its start. Nil is unknown, or left for it to choose.
type Launch struct {
	Threads    *int
	GPULayers  *int
	Embeddings *bool
	SleepTimer bool

	port   int
	router bool
}

// LlamaLaunch reads llama-server's flags and, where a flag is not given, its variables.
// A nil environment is one that could not be read.
func LlamaLaunch(args, environment []string) Launch {
	line := commandLine{args: args, environment: environment}
	launch := Launch{
		Threads:    line.number(1, "LLAMA_ARG_THREADS", "-t", "--threads"),
		GPULayers:  line.number(0, "LLAMA_ARG_N_GPU_LAYERS", "-ngl", "--gpu-layers", "--n-gpu-layers"),
		SleepTimer: line.number(1, "", "--sleep-idle-seconds") != nil,
		port:       llamaDefaultPort,
		router:     line.value("LLAMA_ARG_MODEL", "-m", "--model") == "",
	}
	if port := line.number(1, "LLAMA_ARG_PORT", "--port"); port != nil {
		launch.port = *port
	}
	if line.on("LLAMA_ARG_EMBEDDINGS", "--embedding", "--embeddings", "--embd-gemma-default") ||
		line.on("LLAMA_ARG_RERANKING", "--rerank", "--reranking") {
		launch.Embeddings = new(true)
	} else if environment != nil && !launch.router {
		launch.Embeddings = new(false)
	}
	return launch
}

type commandLine struct{ args, environment []string }

func isFlag(arg string, names []string) bool {
	return slices.Contains(names, strings.ReplaceAll(arg, "_", "-"))
}

// value returns what follows the last use of a flag, or else the variable.
func (c commandLine) value(variable string, names ...string) string {
	for i := len(c.args) - 2; i >= 0; i-- {
		if isFlag(c.args[i], names) {
			return c.args[i+1]
		}
	}
	for _, entry := range c.environment {
		if value, ok := strings.CutPrefix(entry, variable+"="); ok && variable != "" {
			return value
		}
	}
	return ""
}

// number is nil below least, and for words such as auto.
func (c commandLine) number(least int, variable string, names ...string) *int {
	number, err := strconv.Atoi(c.value(variable, names...))
	if err != nil || number < least {
		return nil
	}
	return &number
}

func (c commandLine) on(variable string, names ...string) bool {
	return slices.ContainsFunc(c.args, func(arg string) bool { return isFlag(arg, names) }) ||
		slices.Contains([]string{"1", "true", "on", "enabled"}, c.value(variable))
}
