// Command queuetimes checks what waitscope says of real batching servers against their own truth: each
// request's queue time, the cause that the report names, and the gate's effect beside a flood.
// It prints a table by server, and fails if a target is missed.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"waitscope/e2e/internal/capacity"
	"waitscope/e2e/internal/rig"
)

// choice is a flag that picks some of a list of names. Left out, it picks all.
type choice struct{ all, picked []string }

func choose(name, usage string, all ...string) *choice {
	c := &choice{all: all}
	flag.Func(name, usage+", with commas: "+strings.Join(all, ", "), c.set)
	return c
}

func (c *choice) set(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(c.all, name) {
			return fmt.Errorf("%q is not one of %s", name, strings.Join(c.all, ", "))
		}
		c.picked = append(c.picked, name)
	}
	return nil
}

func (c *choice) has(name string) bool { return c.picked == nil || slices.Contains(c.picked, name) }

// run is what the flags ask for, and the results so far.
type run struct {
	rig.T
	scenarios, sources *choice
	short              bool
	length             time.Duration // of a replay's arrivals, and of the time measured beside a flood
	traces, saveTo     string
	results            []result
}

func main() {
	r := new(run)
	chosen := choose("server", "the `servers` to run", serverNames()...)
	r.scenarios = choose("scenario", "the `scenarios` to run", scenarioNames()...)
	r.sources = choose("source", "the `sources` of queue times to try", sourceNone, sourceStated, sourceSpans)
	flag.BoolVar(&r.short, "short", false, "check only what holds on a busy machine, as CI does")
	flag.DurationVar(&r.length, "length", 0, "of each replay and flood, 2s to 5m (default 30s, or 8s with -short)")
	flag.StringVar(&r.traces, "traces", "", "`folder` of public traces (default: ../shared/traces; with -short, made up)")
	flag.StringVar(&r.saveTo, "save", "", "`folder` that gets each run's Records, truth, history, report and log")
	capacity.ParseFlags(func() bool { return r.length == 0 || r.length >= 2*time.Second && r.length <= 5*time.Minute })

	rig.Main(func(t rig.T) {
		r.T = t
		t.Cleanup(func() { // the last to run, so that a miss does not print every program's log
			if slices.ContainsFunc(r.results, result.missed) {
				t.Errorf("missed a target")
			}
		})
		r.fillDefaults()
		for _, s := range servers {
			switch {
			case !chosen.has(s.name):
			case chosen.picked == nil && s.needs != "" && os.Getenv(s.needs) == "":
				t.Logf("%s is left out, since %s is not set", s.name, s.needs)
			case r.short:
				r.checkShort(s)
			default:
				r.check(s)
			}
		}
		if len(r.results) == 0 {
			t.Fatalf("these flags leave nothing to run")
		}
		printTable(os.Stdout, r.results)
	})
}

func (r *run) fillDefaults() {
	switch {
	case r.length > 0:
	case r.short:
		r.length = 8 * time.Second
	default:
		r.length = 30 * time.Second
	}
	if r.short && r.traces == "" {
		return
	}
	if r.traces != "" {
		_, err := os.Stat(r.traces)
		rig.Must(r, err)
		return
	}
	r.traces = filepath.Join(rig.Root(r), "..", "shared", "traces")
	if _, err := os.Stat(r.traces); err != nil {
		r.Logf("%s is absent, so the traces are synthetic", r.traces)
		r.traces = ""
	}
}

// check runs one server at a time: once for each source, and once with each of the other settings.
func (r *run) check(s server) {
	for _, source := range s.sources {
		if !r.sources.has(source) {
			continue
		}
		b := r.newBench(s, source, usualSettings)
		b.replayAll(usualReplays)
		if source == sourceNone {
			b.stageCauses(false)
			b.measureFairness()
		}
		b.stop()
	}
	if r.sources.has(sourceNone) {
		b := r.newBench(s, sourceNone, roomySettings)
		b.stageCauses(true)
		b.stop()
		b = r.newBench(s, sourceNone, s.heldOutSettings())
		b.replayAll(heldOutReplays)
		b.stop()
	}
}

func scenarioNames() (names []string) {
	for _, replay := range slices.Concat(usualReplays, heldOutReplays) {
		names = append(names, replay.name)
	}
	for _, cause := range causes {
		names = append(names, cause.name)
	}
	for _, flood := range floods {
		names = append(names, flood.name)
	}
	return names
}
