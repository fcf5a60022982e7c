package report

import (
	"cmp"
	"time"

	"waitscope/internal/store/history"
)

const (
	minStall = time.Second
	minStuck = 10 * time.Second
)

// evidence is what the findings need, beyond what the Report shows.
type evidence struct {
	prompts  prompts
	loads    modelLoads
	outage   outage
	giveUps  giveUps
	pressure pressure
	stalls   stalls

	slowReaders incidents
	stuck       incidents
	errors      incidents // other than an outage's
	refusals    incidents // of requests with a valid key
	outside     incidents // requests that met traffic from outside the proxy
	gated       int       // requests that passed the gate

	serverKind   string
	severalKinds bool
	slotsKnown   bool
}

// addOverlapping takes every inference request that was open during the range.
func (e *evidence) addOverlapping(d *history.Digest, server *conditions, inRange bool) {
	if d.ServerKind != "" && d.ServerKind != e.serverKind {
		e.serverKind, e.severalKinds = d.ServerKind, e.serverKind != ""
	}
	e.slotsKnown = e.slotsKnown || d.Slots > 0
	e.prompts.add(d, inRange)
	e.pressure.add(d, server, inRange)
	e.stalls.add(d, server, inRange)
}

// add takes the inference requests that belong to the range.
func (e *evidence) add(d *history.Digest, server *conditions) {
	e.loads.add(d)
	e.giveUps.add(d)
	if d.Stall >= minStall && d.Stall >= d.E2E/4 {
		e.slowReaders.add(d, d.Stall, d.Key)
	}
	if d.Is(history.OutsideTraffic) {
		e.outside.add(d, max(0, d.Wait()), d.Key)
	}
	if d.Gate != history.Unknown {
		e.gated++
	}
	inOutage := e.outage.add(d, server)
	if failed(d) && !inOutage {
		e.errors.add(d, d.E2E, cmp.Or(d.ErrorType, string(d.Outcome)))
	}
	// An unstreamed reply that may be being generated has neither figure, and is not known to wait.
	awaitsOutput := d.Is(history.NotServed) || d.TTFT < 0 && max(d.Prefill, d.QueueAndPrefill) >= 0
	if d.Outcome == "" && d.E2E >= minStuck && awaitsOutput {
		e.stuck.add(d, d.E2E, d.Key)
	}
}

func (e *evidence) addRefusal(d *history.Digest) {
	if d.Key != "" && d.Is(history.Inference) {
		e.refusals.add(d, d.E2E, d.ErrorType)
	}
}
