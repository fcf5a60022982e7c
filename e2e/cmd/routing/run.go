package main

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"waitscope/e2e/internal/capacity"
	"waitscope/e2e/internal/rig"
)

// outcome has the figures of each balancer, in their order.
type outcome struct {
	workload, fleet string
	figures         []figures
}

func runSimulated(sc scenario, all []balancer) outcome {
	out := outcome{workload: sc.name, fleet: sc.fleet}
	for _, b := range all {
		out.figures = append(out.figures, summarize(simulate(sc, b.newModel)))
	}
	return out
}

// runSleeping runs the real balancers side by side, each before replicas of its own. Time is sped up
// so that each gets rate requests a second.
func runSleeping(t rig.T, sc scenario, all []balancer, rate float64) outcome {
	programs := &scope{T: t}
	defer programs.end()
	speedUp := rate * sc.length().Seconds() / float64(sc.requests())
	var targets []target
	for _, b := range all {
		var backends []backend
		for _, r := range sc.newReplicas() {
			backends = append(backends, startSleepingServer(programs, r, speedUp))
		}
		targets = append(targets, b.start(programs, backends))
	}
	t.Logf("%s, %s: %d requests at %.1f times their speed", sc.name, sc.fleet, sc.requests(), speedUp)
	out := outcome{workload: sc.name, fleet: sc.fleet, figures: make([]figures, len(all))}
	var runs sync.WaitGroup
	for i, b := range all {
		runs.Go(func() { out.figures[i] = measure(t, b, sc.workload, targets[i], speedUp) })
	}
	runs.Wait()
	return out
}

func measure(t rig.T, b balancer, w workload, to target, speedUp float64) figures {
	samples, err := play(w, to, speedUp)
	result := figures{mean: math.Inf(1), p95: math.Inf(1)}
	switch {
	case err == nil:
		result = summarize(samples)
	case !errors.Is(err, errBehind):
		t.Fatalf("%s: %v", b.name, err)
	}
	t.Logf("  %s: %s", b.name, result)
	return result
}

// runLlama runs small agents on two new llama-servers for each balancer. They need the CPU, so the
// balancers take turns.
func runLlama(t rig.T, all []balancer, seed uint64) outcome {
	const requests, length = 100, 20 * time.Second
	shape := agentShape{system: 512, task: 512, step: 128, output: 8, think: time.Second, leastTurns: 3}
	w := agents(rand.New(rand.NewPCG(seed, 1)), shape, requests)
	w.spreadOver(length)
	model := capacity.WriteModel(t, 256, 2)
	out := outcome{workload: agentsName, fleet: llamaFleet}
	for _, b := range all {
		programs := &scope{T: t}
		var backends []backend
		for range 2 {
			server := rig.StartLlama(programs, rig.ServerOptions{NoModel: true, Args: []string{"-m", model, "--alias", rig.Model}})
			backends = append(backends, backend{address: strings.TrimPrefix(server.URL, "http://"), slots: 1, speed: 1})
		}
		t.Logf("%s before two llama-servers: %d requests", b.name, w.requests())
		out.figures = append(out.figures, measure(t, b, w, b.start(programs, backends), 1))
		programs.end()
	}
	return out
}

// scope lets programs be stopped before the command ends.
type scope struct {
	rig.T
	cleanups []func()
}

func (s *scope) Cleanup(cleanup func()) {
	once := sync.OnceFunc(cleanup)
	s.cleanups = append(s.cleanups, once)
	s.T.Cleanup(once)
}

func (s *scope) end() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}
