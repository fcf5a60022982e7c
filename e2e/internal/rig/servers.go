package rig

import (
	"cmp"
	"net"
	"strconv"
)

const (
	// Model is the name under which every server offers its model. The model babbles, and never
	// stops before the request's limit of tokens.
	Model = "tiny"
	// ServerKey is the key that llama-server asks for.
	ServerKey = "server-key-5f1c0b7e"
)

// Server is a running model server.
type Server struct {
	*Process
	URL string // without a trailing slash
	Key string // empty if it has none
}

// ServerOptions chooses how a model server runs. It always gets one thread.
type ServerOptions struct {
	Slow  bool     // use the model that is slow enough to make a queue
	File  string   // or use this model file
	Slots int      // default 1
	Env   []string // more variables

	// The rest is for llama-server only.

	Old       bool     // the oldest build, not the newest
	NoMetrics bool     // leave out --metrics
	NoModel   bool     // leave out the model and its alias, for router mode
	Address   string   // default: a free one
	Args      []string // more arguments; a repeated one overrides the rig's
}

func (o ServerOptions) model(t T) string {
	t.Helper()
	if o.File != "" {
		return o.File
	}
	if o.Slow {
		return PartFile(t, "models/slow.gguf")
	}
	return PartFile(t, "models/tiny.gguf")
}

// StartLlama runs llama-server with ServerKey and 4,096 tokens of context a slot.
func StartLlama(t T, o ServerOptions) *Server {
	t.Helper()
	program, slots := "llama-server", cmp.Or(o.Slots, 1)
	if o.Old {
		program = "llama-server-old"
	}
	address := cmp.Or(o.Address, FreeAddress(t))
	host, port, err := net.SplitHostPort(address)
	Must(t, err)
	args := []string{
		"--host", host, "--port", port, "--api-key", ServerKey,
		"-t", "1", "-np", strconv.Itoa(slots), "-c", strconv.Itoa(4096 * slots),
	}
	if !o.NoModel {
		args = append(args, "-m", o.model(t), "--alias", Model)
	}
	if !o.NoMetrics {
		args = append(args, "--metrics")
	}
	url := "http://" + address
	return &Server{URL: url, Key: ServerKey, Process: Start(t, Command{
		Path:  Part(t, program),
		Args:  append(args, o.Args...),
		Env:   append([]string{"MKL_NUM_THREADS=1", "OMP_NUM_THREADS=1"}, o.Env...),
		Ready: Answers(url + "/health"),
	})}
}

// StartOllama runs Ollama with Model created but not loaded. Ollama calls it Model + ":latest".
func StartOllama(t T, o ServerOptions) *Server {
	t.Helper()
	ollama, address := Part(t, "ollama"), FreeAddress(t)
	url := "http://" + address
	modelfile := WriteFile(t, "Modelfile", "FROM "+o.model(t)+"\nPARAMETER num_thread 1\nPARAMETER num_ctx 4096\n")
	env := append([]string{
		"OLLAMA_HOST=" + address, "OLLAMA_NO_CLOUD=1", "OLLAMA_NUM_PARALLEL=" + strconv.Itoa(cmp.Or(o.Slots, 1)),
	}, o.Env...)
	process := Start(t, Command{Path: ollama, Args: []string{"serve"}, Env: env, Ready: Answers(url + "/api/version")})
	Output(t, Command{Path: ollama, Args: []string{"create", Model, "-f", modelfile}, Env: env})
	return &Server{Process: process, URL: url}
}
