package main

import (
	"slices"
	"sync"
	"time"

	"waitscope/e2e/internal/rig"
)

const (
	// maxStall is how late this process may wake on a machine that counts as quiet. A request passes
	// several threads on its way to a slot, and each may be held up as long.
	maxStall    = tolerance / 6
	maxAttempts = 3
	faultsShown = 3
)

// result is one incident's checks on one server.
type result struct {
	server, incident string
	checks           []check
}

// run stages an incident. A miss stands, unless the machine stalled meanwhile and there are attempts left.
func run(t rig.T, kind *serverKind, incident incident, model string, verbose bool) result {
	r := result{server: kind.name, incident: incident.name}
	for attempt := 1; ; attempt++ {
		began := time.Now()
		var stall time.Duration
		rig.Scope(t, func(t rig.T) {
			s := newStage(t, kind, incident, model)
			s.verbose = verbose
			stall = longestStall(func() { incident.play(s) })
			r.checks = s.checks
		})
		t.Logf("%s on %s took %.0f s; the machine stalled for %.0f ms at most",
			r.incident, r.server, time.Since(began).Seconds(), ms(stall))
		r.logFaults(t, verbose)
		missed := slices.ContainsFunc(r.checks, func(c check) bool { return c.missed })
		if !missed || stall <= maxStall || attempt == maxAttempts {
			return r
		}
		t.Logf("%s on %s is staged again, since that stall may be the cause", r.incident, r.server)
	}
}

func (r result) logFaults(t rig.T, verbose bool) {
	for _, c := range r.checks {
		for i, fault := range c.faults {
			if c.missed && i < faultsShown || verbose {
				t.Logf("  %s on %s, %s: %s", r.incident, r.server, c.name, fault)
			}
		}
	}
}

// longestStall returns how late a short sleep ever ended while body ran.
func longestStall(body func()) (longest time.Duration) {
	const sleep = 10 * time.Millisecond
	var watching sync.WaitGroup
	done := make(chan struct{})
	watching.Go(func() {
		for {
			due := time.Now().Add(sleep)
			select {
			case <-done:
				return
			case <-time.After(sleep):
				longest = max(longest, time.Since(due))
			}
		}
	})
	body()
	close(done)
	watching.Wait()
	return longest
}
