// Package capacity holds what the fairness, knee, falsealarms and incidents commands share.
package capacity

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"waitscope/e2e/internal/rig"
)

const (
	// Slots is how many requests the server runs at once.
	Slots = 2
	// Layers makes a model of a few milliseconds a token: the server's work outweighs the
	// harness's, and a few minutes still hold thousands of requests.
	Layers = 4
	// RegressionStatus is how `bench --compare` exits on a regression.
	RegressionStatus = 3
)

// StartServer runs llama-server with Slots and a new model of that many layers.
func StartServer(t rig.T, layers int) *rig.Server {
	return StartShaped(t, Slots, 384, layers)
}

// StartShaped runs llama-server with that many slots, a new model of that shape, and more arguments.
func StartShaped(t rig.T, slots, width, layers int, more ...string) *rig.Server {
	// With a host-memory prompt cache the server slows down as that cache fills.
	args := append([]string{"-m", WriteModel(t, width, layers), "--alias", rig.Model, "--cache-ram", "0"}, more...)
	return rig.StartLlama(t, rig.ServerOptions{Slots: slots, NoModel: true, Args: args})
}

// WriteModel returns the file of a new model.
func WriteModel(t rig.T, width, layers int) string {
	model := filepath.Join(t.TempDir(), "model.gguf")
	write := exec.Command("go", "run", "-C", filepath.Join(rig.Root(t), "e2e"), "./cmd/tinymodel",
		"-o", model, "-width", strconv.Itoa(width), "-layers", strconv.Itoa(layers))
	if out, err := write.CombinedOutput(); err != nil {
		t.Fatalf("write a model: %v\n%s", err, out)
	}
	return model
}

// Bench runs `waitscope bench` against the server.
func Bench(t rig.T, server *rig.Server, args ...string) rig.Result {
	run := rig.Run(t, rig.Command{
		Path: rig.Binary(t),
		Args: append([]string{"bench", "--base", server.URL}, args...),
		Env:  []string{"LOCAL_MODEL_API_KEY=" + server.Key},
	})
	if run.ExitCode != 0 && run.ExitCode != RegressionStatus {
		t.Fatalf("bench: exit status %d\n%s", run.ExitCode, run.Stderr)
	}
	return run
}

// ParseFlags reads the command line, and ends the command with its usage unless it is valid.
func ParseFlags(valid func() bool) {
	flag.Parse()
	if flag.NArg() > 0 || !valid() {
		flag.Usage()
		os.Exit(2)
	}
}
