package localproc

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/process"
)

const maxProcesses = 256 // of one server

// Server is a model server's process.
type Server struct {
	Launch
	process     *process.Process
	hasChildren bool // it may keep its models in other processes
}

func inspect(ctx context.Context, pid int32) *Server {
	found, err := process.NewProcessWithContext(ctx, pid)
	if err != nil {
		return nil
	}
	args, err := found.CmdlineSliceWithContext(ctx)
	if err != nil || len(args) == 0 {
		return nil
	}
	program := strings.TrimSuffix(strings.ToLower(filepath.Base(args[0])), ".exe")
	switch {
	case strings.HasPrefix(program, "llama") && !strings.HasPrefix(program, "llama-swap"):
		environment, _ := found.EnvironWithContext(ctx) // another user's cannot be read
		launch := LlamaLaunch(args[1:], environment)
		return &Server{Launch: launch, process: found, hasChildren: launch.router}
	case program == "ollama" || hostsServer(program, args[1:]):
		return &Server{process: found, hasChildren: true}
	}
	return nil
}

// hostsServer recognises SGLang, vLLM and DJL Serving under their interpreters.
func hostsServer(program string, args []string) bool {
	if program == "java" {
		return slices.Contains(args, "ai.djl.serving.ModelServer")
	}
	return strings.HasPrefix(program, "python") && slices.ContainsFunc(args[:min(len(args), 3)], func(arg string) bool {
		module, _, _ := strings.Cut(filepath.Base(arg), ".")
		return module == "sglang" || module == "vllm"
	})
}

// Memory returns the resident bytes of the server's processes; false if it has ended.
func (s *Server) Memory(ctx context.Context) (int64, bool) {
	if running, _ := s.process.IsRunningWithContext(ctx); !running {
		return 0, false
	}
	var bytes int64
	family := []*process.Process{s.process}
	for i := 0; i < len(family) && i < maxProcesses; i++ {
		if memory, err := family[i].MemoryInfoWithContext(ctx); err == nil {
			bytes += int64(memory.RSS)
		}
		if s.hasChildren {
			children, _ := family[i].ChildrenWithContext(ctx) // having none is an error too
			family = append(family, children...)
		}
	}
	return bytes, bytes > 0
}
