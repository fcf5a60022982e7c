package main

import (
	"slices"
	"sync"
	"syscall"
	"time"

	"waitscope/e2e/internal/rig"
)

const (
	smallPrompt = 200
	largePrompt = 1 << 20
	// settle lets a proxy finish work that it puts off, such as writing the history.
	settle = time.Second
)

type benchmark struct {
	options
	t         rig.T
	upstream  *upstream
	direct    *target
	targets   []*target
	proxy     *rig.Proxy // nil unless waitscope is measured
	collector *rig.Collector
	result    *result
}

func newBenchmark(t rig.T, o options) *benchmark {
	// Go raises its own limit of open files, but hands that on only if the program sets it.
	var files syscall.Rlimit
	rig.Must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	rig.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files))

	b := &benchmark{options: o, t: t, upstream: startUpstream(t), result: newResult(o.proxies)}
	b.direct = newTarget("direct", "http://"+b.upstream.address, nil)
	for _, name := range o.proxies {
		b.targets = append(b.targets, b.startProxy(name))
	}
	return b
}

func (b *benchmark) run() *result {
	for _, g := range append([]*target{b.direct}, b.targets...) {
		b.firstTokenTimes(g, b.requests/5, smallPrompt) // warm up
	}
	b.inRounds("ttft", func(g *target) {
		through, direct := b.firstTokenTimes(g, b.requests, smallPrompt), b.firstTokenTimes(b.direct, b.requests, smallPrompt)
		b.result.add(g.name, addedTTFT, quantile(through, 0.5)-quantile(direct, 0.5))
		b.result.add(g.name, addedTTFTp99, quantile(through, 0.99)-quantile(direct, 0.99))
	})
	b.inRounds("prompt", func(g *target) {
		through, direct := b.firstTokenTimes(g, b.requests/25, largePrompt), b.firstTokenTimes(b.direct, b.requests/25, largePrompt)
		b.result.add(g.name, addedOnPrompt, quantile(through, 0.5)-quantile(direct, 0.5))
	})
	b.inRounds("cpu", b.measureCPU)
	b.inRounds("memory", b.measureMemory)
	for _, g := range b.targets {
		if g.name == waitscope {
			if slices.Contains(b.measures, "idle") {
				b.measureIdle(g)
			}
			b.checkEverythingWasOn()
		}
		b.result.row(g.name).Broken = g.broken.Load()
	}
	return b.result
}

// inRounds takes the proxies in turn, and starts each round with the next, because shared machines drift.
func (b *benchmark) inRounds(measure string, take func(*target)) {
	if !slices.Contains(b.measures, measure) {
		return
	}
	for round := range b.rounds {
		b.t.Logf("%s: round %d of %d", measure, round+1, b.rounds)
		for i := range b.targets {
			take(b.targets[(round+i)%len(b.targets)])
		}
	}
}

// firstTokenTimes returns microseconds, for one client that sends a request after another.
func (b *benchmark) firstTokenTimes(g *target, count, promptBytes int) (micros []float64) {
	s := script{body: chatBody(promptBytes), tokens: 1}
	for range count {
		g.stream(s, func(ttft time.Duration) { micros = append(micros, inMicros(ttft)) })
	}
	if len(micros) == 0 {
		b.t.Fatalf("no token came through %s", g.name)
	}
	if g.process != nil {
		time.Sleep(settle) // or its leftover work would slow the next one measured
	}
	return micros
}

// measureCPU charges the proxy's processor time to the tokens of 100 streams at 50 tokens a second.
func (b *benchmark) measureCPU(g *target) {
	const clients, tokens = 100, 100
	s := script{body: chatBody(smallPrompt), tokens: tokens, gap: 20 * time.Millisecond}
	before := g.cpuTime(b.t)
	var done sync.WaitGroup
	for range clients {
		done.Go(func() { g.stream(s, nil) })
		time.Sleep(s.gap / clients)
	}
	done.Wait()
	time.Sleep(settle)
	b.result.add(g.name, cpuPerToken, inMicros(g.cpuTime(b.t)-before)/(clients*tokens))
}

// measureMemory divides the growth of the resident set by the streams, once each has had a token.
func (b *benchmark) measureMemory(g *target) {
	g.restart()
	time.Sleep(settle)
	before := g.residentKiB(b.t)
	s := script{body: chatBody(smallPrompt), tokens: 2}
	var done sync.WaitGroup
	b.upstream.pause.Lock()
	for range b.streams {
		open := make(chan struct{})
		opened := sync.OnceFunc(func() { close(open) })
		done.Go(func() {
			defer opened()
			g.stream(s, func(time.Duration) { opened() })
		})
		<-open
	}
	time.Sleep(settle)
	b.result.add(g.name, memoryPerStream, (g.residentKiB(b.t)-before)/float64(b.streams))
	b.upstream.pause.Unlock()
	done.Wait()
}

func (b *benchmark) measureIdle(g *target) {
	b.t.Logf("idle: %s", b.idle)
	g.restart()
	time.Sleep(5 * settle)
	before, start := g.cpuTime(b.t), time.Now()
	time.Sleep(b.idle)
	b.result.Idle = &idle{
		CPUPercent: 100 * (g.cpuTime(b.t) - before).Seconds() / time.Since(start).Seconds(),
		MemoryMB:   g.residentKiB(b.t) * 1024 / 1e6,
	}
}

func inMicros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	rank := q * float64(len(sorted)-1)
	low := int(rank)
	high := min(low+1, len(sorted)-1)
	return sorted[low] + (sorted[high]-sorted[low])*(rank-float64(low))
}
