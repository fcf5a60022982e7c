package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"waitscope/e2e/internal/rig"
)

// The kinds of finding that name a cause.
const (
	kindBatchFull    = "batch_full"
	kindKVCacheFull  = "kv_cache_full"
	kindRetractions  = "retractions"
	kindPrefillStall = "prefill_stall"
)

const culpritKey = "culprit"

// cause is trouble that one key makes for another, under usualSettings.
type cause struct {
	name, kind          string
	culprit, bystanders load
	length              time.Duration
}

var (
	occasional = load{promptTokens: 50, outputTokens: 20, every: 400 * time.Millisecond}

	causes = []cause{
		{name: "calm"},
		{
			name: "full-batch", kind: kindBatchFull, length: 5 * time.Second,
			culprit: load{promptTokens: 100, outputTokens: 40, outstanding: 36}, bystanders: occasional,
		},
		{ // Eight fit, with room for their replies.
			name: "full-kv-cache", kind: kindKVCacheFull, length: 5 * time.Second,
			culprit: load{promptTokens: 1400, outputTokens: 40, outstanding: 13}, bystanders: occasional,
		},
		{ // All the prompts fit, but not with their replies.
			name: "preemption", kind: kindRetractions, length: 3 * time.Second,
			culprit: load{promptTokens: 850, outputTokens: 200, outstanding: 13}, bystanders: occasional,
		},
		{
			name: "long-prompt", kind: kindPrefillStall, length: 7 * time.Second,
			culprit:    load{promptTokens: 7000, outputTokens: 4, every: 2 * time.Second},
			bystanders: load{promptTokens: 50, outputTokens: 50, outstanding: 6},
		},
		{ // The replies are so short that few run at once, and every step is full of prompts.
			name: "many-prompts", kind: kindPrefillStall, length: 6 * time.Second,
			culprit: load{promptTokens: 1400, outputTokens: 1, outstanding: 12}, bystanders: load{promptTokens: 50, outputTokens: 4, every: 400 * time.Millisecond},
		},
	}
)

// finding is what is judged of one in `report --json`.
type finding struct{ Kind, Key, Advice string }

// stageCauses gives each cause a proxy of its own, and judges that proxy's report.
func (b *bench) stageCauses() {
	for _, c := range causes {
		flag, possible := b.server.flags[c.kind]
		if !b.scenarios.has(c.name) || c.kind != "" && !possible {
			continue
		}
		p := b.startProxy()
		culprit, bystanders := newKey(b, p, culpritKey), newKey(b, p, "bystanders")
		b.stage(c, culprit, bystanders)
		pairs := b.pairs(p, culprit, bystanders)
		p.Stop()
		b.keep(c.name, p, pairs)
		b.keepHistory(c.name, p)
		b.save(c.name+".txt", rig.Output(b, p.Subcommand("report")))
		var report struct{ Findings []finding }
		rig.Must(b, json.Unmarshal([]byte(rig.Output(b, p.Subcommand("report", "--json"))), &report))

		fault := c.fault(report.Findings, flag, pairs)
		b.Logf("%s, %s: %s\n  findings: %s", b.server.name, c.name, describe(pairs), kinds(report.Findings))
		r := result{measure: "Cause named", target: "rightly", scenario: c.name, text: "right", met: fault == ""}
		if c.kind == "" {
			r.target, r.text = "none", "none"
		}
		if !r.met {
			r.text = fault
		}
		b.add(r)
	}
}

func (b *bench) stage(c cause, culprit, bystanders *client) {
	if c.kind == "" {
		calm := usualReplays[0]
		calm.giveUps = 0
		b.play(calm, bystanders)
		return
	}
	starting, stop := context.WithTimeout(context.Background(), c.length)
	defer stop()
	var both sync.WaitGroup
	both.Go(func() { culprit.apply(starting, context.Background(), c.culprit) })
	bystanders.apply(starting, context.Background(), c.bystanders)
	both.Wait()
}

// fault says what is wrong with the findings, or nothing.
func (c cause) fault(findings []finding, flag string, pairs []pair) string {
	if c.kind == "" {
		if len(findings) > 0 {
			return "found " + kinds(findings)
		}
		return ""
	}
	preempted := slices.ContainsFunc(pairs, func(p pair) bool { return p.Truth != nil && len(p.Truth.Preempted) > 0 })
	if c.kind == kindRetractions && !preempted {
		return "the server preempted nothing"
	}
	for _, f := range findings {
		if f.Kind != c.kind && !c.allows(f.Kind, preempted) {
			return "wrongly " + f.Kind
		}
	}
	at := slices.IndexFunc(findings, func(f finding) bool { return f.Kind == c.kind })
	switch {
	case at < 0:
		return "not found"
	case findings[at].Key != culpritKey:
		return fmt.Sprintf("blames %q", findings[at].Key)
	case !strings.Contains(findings[at].Advice, flag):
		return "does not advise " + flag
	}
	return ""
}

// allows reports whether a finding of another kind is true as well.
func (c cause) allows(kind string, preempted bool) bool {
	switch kind {
	case kindBatchFull:
		return false
	case kindKVCacheFull:
		return c.kind == kindRetractions
	case kindRetractions:
		return preempted
	case kindPrefillStall: // long prompts fill the cache, and stall the others on their way in
		return c.kind == kindKVCacheFull
	}
	return true // it names no cause
}

func kinds(findings []finding) string {
	var names []string
	for _, f := range findings {
		names = append(names, f.Kind)
	}
	return strings.Join(names, ", ")
}
