package autolimit

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"waitscope/internal/admit/gate"
	"waitscope/internal/tools/sim"
	"waitscope/internal/tools/sim/simtest"
	"waitscope/scrape"
)

// autoGate is the real gate under a Controller's limit.
type autoGate struct {
	t          *testing.T
	gate       *gate.Gate
	controller Controller

	mu                        sync.Mutex
	limit, forwarded, waiting int
}

func (g *autoGate) locked(change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
}

func (g *autoGate) admit(key string) (leave func()) {
	pass := g.gate.Enter(gate.Request{Key: key, Place: func(time.Time) (answer gate.Answer) {
		g.locked(func() {
			answer.Placed = g.limit == 0 || g.forwarded < g.limit
			if answer.Placed {
				g.forwarded++
			}
		})
		return answer
	}})
	if err := pass.Wait(g.t.Context()); err != nil {
		g.t.Error(err)
	}
	return func() {
		g.locked(func() { g.forwarded-- })
		pass.Leave()
	}
}

func (g *autoGate) observe(f scrape.Figures) {
	g.locked(func() {
		g.limit = g.controller.Observe(Reading{
			Running: int(*f.Running), Waiting: int(*f.Waiting), KVCacheUsage: *f.KVCacheUsage,
			Preemptions: f.Retractions.Value, Forwarded: g.forwarded, Held: g.waiting > 0,
		})
	})
	g.gate.Refill()
}

// The first flood goes to the server whole, so measuring starts once that has drained.
const measuredFrom, measuredUntil = 15 * time.Second, 75 * time.Second

// besideFlood returns a light key's p95 time to first token, and the tokens of the requests that ended meanwhile.
func besideFlood(t *testing.T, batch sim.Batch, flood simtest.Flow, auto bool) (p95 time.Duration, tokens int) {
	synctest.Test(t, func(t *testing.T) {
		flood.Key, flood.Until = "flood", measuredUntil
		light := simtest.Flow{Key: "light", From: measuredFrom, Until: measuredUntil, Prompt: 50, Output: 20, Every: 400 * time.Millisecond}
		play := simtest.Play{Batch: batch, Flows: []simtest.Flow{flood, light}, OnScrape: func(scrape.Figures) {}}
		if auto {
			g := &autoGate{t: t}
			g.gate = gate.New(gate.Limits{MaxWaiting: 1000, MaxWait: time.Hour}, func(count int) { g.locked(func() { g.waiting = count }) })
			play.Admit, play.OnScrape = g.admit, g.observe
		}
		start := time.Now()
		var waits []time.Duration
		for _, r := range play.Run() {
			if r.Key == light.Key {
				waits = append(waits, r.FirstToken.Sub(r.Sent))
			}
			if ended := r.End.Sub(start); ended > measuredFrom && ended <= measuredUntil {
				tokens += r.InputTokens + r.OutputTokens
			}
		}
		slices.Sort(waits)
		p95 = waits[len(waits)*95/100]
	})
	return p95, tokens
}

func TestALightKeyWaitsFiveTimesLessBesideAFlood(t *testing.T) {
	for name, flood := range map[string]simtest.Flow{
		"full batch":     {Prompt: 100, Output: 30, Outstanding: 80},
		"full cache":     {Prompt: 1400, Output: 40, Outstanding: 40},
		"varied prompts": {Prompt: 1400, Output: 40, Outstanding: 40, VariedPrompts: true},
	} {
		for _, kind := range []sim.Kind{sim.VLLM, sim.SGLang} {
			batch := sim.Batch{Kind: kind, MaxRunning: 16, KVTokens: 12288, StepTokens: 4096, PerRequest: 300 * time.Microsecond}
			waitWithout, tokensWithout := besideFlood(t, batch, flood, false)
			wait, tokens := besideFlood(t, batch, flood, true)
			if 5*wait > waitWithout || tokens < tokensWithout*95/100 {
				t.Errorf("%s on %s: p95 wait from %s to %s, tokens from %d to %d", name, kind, waitWithout, wait, tokensWithout, tokens)
			}
		}
	}
}
