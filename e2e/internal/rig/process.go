package rig

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Command says how to run a program. Its environment is PATH, an empty HOME and Env, so that the
// caller's own keys, proxies and OTEL_* settings have no effect.
type Command struct {
	Path string
	Args []string
	Env  []string // NAME=value; of two with one name, the later counts
	Dir  string   // default: the empty HOME

	// Ready says when a started program can be used; see Answers and Listens. Nil means at once.
	Ready func() bool
}

func (c Command) prepare(ctx context.Context, home string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.Path, c.Args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}, c.Env...)
	if cmd.Dir = c.Dir; cmd.Dir == "" {
		cmd.Dir = home
	}
	// A group of its own lets us end its children too. Pdeathsig covers a test that panics or times out.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Result is what a finished program left.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run runs a program to its end, whatever its exit status, for ten minutes at most.
func Run(t T, c Command) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := c.prepare(ctx, t.TempDir())
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || ctx.Err() != nil {
		t.Fatalf("%s: %v\n%s", cmd, errors.Join(err, ctx.Err()), &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Output runs a program that must succeed, and returns its stdout.
func Output(t T, c Command) string {
	t.Helper()
	result := Run(t, c)
	if result.ExitCode != 0 {
		t.Fatalf("%s %q: exit status %d\n%s%s", c.Path, c.Args, result.ExitCode, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Process is a program that runs in the background. It can be stopped and started again.
type Process struct {
	Command Command // may be changed before the next Start

	t       T
	home    string
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start runs a program and waits until it is ready. A data race in its log fails the caller.
func Start(t T, c Command) *Process {
	t.Helper()
	p := &Process{Command: c, t: t, home: t.TempDir(), logPath: filepath.Join(t.TempDir(), "log")}
	t.Cleanup(func() {
		p.Kill()
		log := p.Log()
		if race := strings.Index(log, "WARNING: DATA RACE"); race >= 0 {
			t.Errorf("%s has a data race:\n%s", p.name(), log[race:min(len(log), race+8000)])
		}
		if t.Failed() {
			t.Logf("the end of %s's log:\n%s", p.name(), log[max(0, len(log)-3000):])
		}
	})
	p.Start()
	return p
}

// Start runs a stopped program again, on the same addresses, and waits until it is ready.
func (p *Process) Start() {
	p.t.Helper()
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	Must(p.t, err)
	defer log.Close()
	cmd, exited := p.Command.prepare(context.Background(), p.home), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	Must(p.t, cmd.Start())
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Wait reports the status
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		close(exited)
	}()
	if p.Command.Ready == nil {
		return
	}
	Eventually(p.t, p.name()+" to be ready", func() bool {
		if !p.Running() {
			p.t.Fatalf("%s ended before it was ready: %v", p.name(), cmd.ProcessState)
		}
		return p.Command.Ready()
	})
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill ends the program and its children at once.
func (p *Process) Kill() {
	if p.cmd != nil {
		p.Signal(syscall.SIGKILL)
		<-p.exited
	}
}

// Restart kills the program and starts it again.
func (p *Process) Restart() {
	p.t.Helper()
	p.Kill()
	p.Start()
}

// Signal sends a signal, unless the program has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait returns the exit status once the program has ended, or -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	Eventually(p.t, p.name()+" to end", func() bool { return !p.Running() })
	return p.cmd.ProcessState.ExitCode()
}

// Running reports whether the program has not yet ended.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// PID returns the process id of the latest start.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns the stdout and stderr of every start so far.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

// LogPath returns the file that Log reads.
func (p *Process) LogPath() string { return p.logPath }

func (p *Process) name() string { return filepath.Base(p.Command.Path) }
