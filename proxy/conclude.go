package proxy

import (
	"cmp"
	"encoding/hex"
	"math"
	"net/http"
	"strconv"
	"time"

	"waitscope/internal/measure/dialect"
	"waitscope/internal/measure/known"
	"waitscope/internal/measure/wait"
)

// Ollama states a load time for every request. One this long was a real load, even if the model
// was in memory when the server was last seen.
const coldLoad = 500 * time.Millisecond

// progress returns the Record of a request that has not ended.
func (m *meter) progress(side serverSide) *Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	record, phase := m.record(m.factsFrom(side.server), side, m.now().V)
	record.Phase = phase
	return record
}

// conclude returns the Record of a request whose client got this status.
func (m *meter) conclude(side serverSide, status int, fault *failure) *Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.request != nil {
		m.request.Close()
	}
	facts, end := m.factsFrom(side.server), m.now().V
	if facts.Ended && (fault == nil || fault == clientLeft) {
		// The client has had the last event, and need not wait for the end of the HTTP body.
		end, fault = m.lastWritten, nil
	}
	record, phase := m.record(facts, side, end)
	record.Status, record.Outcome = status, OutcomeError
	switch {
	case status >= http.StatusBadRequest && (fault == nil || fault == clientLeft):
		record.ErrorType, phase = cmp.Or(facts.ErrorType, strconv.Itoa(status)), ""
	case facts.Failed: // a client that hangs up on an error has still got the error
		record.ErrorType = cmp.Or(facts.ErrorType, "stream_error")
	case fault != nil:
		record.Outcome, record.ErrorType = fault.outcome, fault.reply.Code
		record.EndedBy, record.EndedByKey = fault.ender(), fault.enderKey
	case m.watch != nil && !m.seen.Refused && m.watch.CutShort():
		record.ErrorType = "incomplete_reply"
	default:
		record.Outcome, phase = OutcomeOK, ""
	}
	record.EndedInPhase = phase
	m.addCharge(record, facts)
	return record
}

func (m *meter) facts() dialect.Facts {
	if m.watch == nil {
		return dialect.Facts{}
	}
	facts := m.watch.Facts()
	if facts.InputOfOne && m.request.SeveralPrompts() {
		facts.Input, facts.Cached = known.Value[int64]{}, known.Value[int64]{}
	}
	if choices := m.request.Choices(); facts.Members > 0 && facts.Members%choices == 0 {
		facts.Input.V /= int64(choices) // each generation states the prompt, which was read once
	}
	return facts
}

// factsFrom leaves out what this kind of server states without knowing it.
func (m *meter) factsFrom(server *serverView) dialect.Facts {
	facts := m.facts()
	if facts.InputAtStart && server.Kind == kindOllama {
		facts.Input = known.Value[int64]{}
	}
	return facts
}

func (m *meter) record(facts dialect.Facts, side serverSide, end time.Duration) (*Record, Phase) {
	who := &m.identity
	record := &Record{
		ID: who.id, Time: m.arrived.UTC().Truncate(time.Microsecond), Instance: who.instance,
		Method: clip(who.method), Path: clip(who.path), Route: who.route, Scheme: "http", Probe: who.probe,
		Key: who.key, User: clip(who.user), ClientAddress: who.address, UserAgent: clip(who.userAgent),
		E2EMs: milliseconds(end),
	}
	if side.backend != nil {
		record.Upstream, record.UpstreamReason = side.backend.name, side.reason
	}
	if who.secure {
		record.Scheme = "https"
	}
	if m.endpoint != nil {
		record.Operation = cmp.Or(facts.Operation, m.endpoint.Operation)
	}
	if m.request == nil {
		return record, ""
	}
	record.ModelAccepted = m.hasOutput && (!facts.Failed || facts.TokenEvents > 0)
	record.Stream = m.request.Stream.Pointer()
	if m.watch != nil && !m.seen.Refused {
		record.Stream = new(m.watch.Streamed())
	}
	m.addServerSide(record, facts, side)
	m.addArrival(record, side.backend)
	if side.server.Kind == kindOllama && who.route == "/v1/responses" && facts.Cached.V == 0 {
		facts.Cached.OK = false // up to 0.33 it states 0 there, whatever was cached
	}
	m.addTokens(record, facts)
	return record, m.addBreakdown(record, facts.Work, side, end)
}

func (m *meter) addServerSide(record *Record, facts dialect.Facts, side serverSide) {
	// llama.cpp takes any name for its one model, so the reply's is the true one.
	record.Model = clip(side.server.modelName(cmp.Or(facts.Model, m.identity.model, m.request.Model)))
	record.ColdStart = m.seen.Sent.OK && !m.seen.Refused && (side.cold || facts.Work.Load.V >= coldLoad)
	record.ServerKind, record.OutsideTraffic = side.server.Kind, side.outsideTraffic
	record.Overtaken = side.queued && m.arrival.inFlight < side.slots
	record.Slots, record.GateLimit = positive(side.slots), positive(side.gateLimit)
	record.Priority = m.identity.priority.Pointer()
	if share := side.repeatedShare; share.OK {
		record.RepeatedShare = new(math.Round(share.V*1000) / 1000)
	}
	if !side.repeatedAt.IsZero() {
		record.RepeatedAgeMs = new(milliseconds(max(0, m.arrived.Sub(side.repeatedAt))))
	}
}

func positive(count int) *int { return known.Value[int]{V: count, OK: count > 0}.Pointer() }

func (m *meter) addArrival(record *Record, chosen *backend) {
	record.InFlightAtArrival, record.GateWaitingAtArrival = new(m.arrival.inFlight), new(m.arrival.gateWaiting)
	if server := m.arrival.viewOf(chosen); server.Running != nil || server.Waiting != nil {
		record.ServerRunning, record.ServerWaiting = server.Running, server.Waiting
		record.ServerSampleAgeMs = new(milliseconds(max(0, m.arrived.Sub(server.SampledAt))))
	}
	record.Span = m.span
	if m.span.TraceID != [16]byte{} {
		record.TraceID = hex.EncodeToString(m.span.TraceID[:])
	}
}

func (m *meter) addTokens(record *Record, facts dialect.Facts) {
	record.FinishReason, record.Retractions = facts.FinishReason, facts.Retractions.Pointer()
	record.InputTokens, record.CachedTokens, record.OutputTokens = facts.Input.Pointer(), facts.Cached.Pointer(), facts.Output.Pointer()
	switch {
	case !facts.Output.OK && facts.TokenEvents > 0 && facts.EstimatedOutput > 2*facts.TokenEvents,
		!facts.Output.OK && facts.TokenEvents == 0 && facts.InputOfOne:
		record.OutputTokens, record.TokensSource = new(facts.EstimatedOutput), SourceEstimated
	case !facts.Output.OK && facts.TokenEvents > 0:
		record.OutputTokens, record.TokensSource = new(facts.TokenEvents), SourceCounted
	case facts.Output.OK || facts.Input.OK:
		record.TokensSource = SourceServer
	}
	record.FirstByteMs, record.TTFTMs = optionalMs(m.seen.Headers), optionalMs(m.seen.FirstToken)
	record.FirstEventMs, record.SentMs, record.EstimatedInput = optionalMs(m.firstEvent), optionalMs(m.seen.Sent), m.request.EstimatedTokens()
	record.FirstAnswerMs, record.MaxGapMs, record.Gaps = optionalMs(m.firstAnswer), optionalMs(m.maxGap), m.gaps
	if record.TTFTMs != nil && record.OutputTokens != nil && *record.OutputTokens > 1 && record.TokensSource != SourceEstimated {
		pace := (record.E2EMs - *record.TTFTMs) / float64(*record.OutputTokens-1)
		record.TPOTMs = new(math.Round(pace*1e6) / 1e6)
	}
}

func (m *meter) addBreakdown(record *Record, stated wait.Work, side serverSide, end time.Duration) Phase {
	seen := m.seen
	seen.End, seen.Stated = end, stated
	streamed := record.Stream != nil && *record.Stream
	seen.Decodes = m.endpoint.Generates && !streamed
	switch {
	case streamed && (stated != wait.Work{}):
		seen.Replied = known.Of(m.lastRead)
	case !streamed && m.watch != nil: // the body was all there, however slowly the client took it
		seen.Replied = known.Of(m.lastRead - m.stallBefore)
	}
	seen.Slot, seen.BehindOtherModels = side.slot, side.behindOtherModels
	seen.OmitsSampling = side.server.Kind == kindOllama
	seen.ShowsStart = side.showsStart && streamed && !seen.Refused
	split := wait.Split(seen)
	record.UploadMs, record.GateMs, record.LoadMs = optionalMs(split.Upload), optionalMs(split.Gate), optionalMs(split.Load)
	record.QueueMs, record.QueueSource = optionalMs(split.Queue), Source(split.QueueSource)
	record.PrefillMs, record.QueueAndPrefillMs = optionalMs(split.Prefill), optionalMs(split.QueueAndPrefill)
	record.DecodeMs, record.OtherMs = optionalMs(split.Decode), new(milliseconds(split.Other))
	record.PrefillAndDecodeMs, record.InServerMs = optionalMs(split.PrefillAndDecode), optionalMs(split.InServer)
	record.QueueErrorMs = optionalMs(split.QueueError)
	if m.watch != nil {
		record.ClientStallMs = new(milliseconds(m.stall))
	}
	return Phase(split.Last)
}

// addCharge says what the request costs its key. What the server refused or never got costs nothing.
func (m *meter) addCharge(record *Record, facts dialect.Facts) {
	if record.Key == "" || !m.seen.Sent.OK || m.seen.Refused || record.Outcome == OutcomeError && !record.ModelAccepted {
		return
	}
	input, output := facts.Input, facts.Output
	record.ChargeSource = SourceServer
	if !input.OK {
		input.V, record.ChargeSource = m.request.EstimatedTokens(), SourceEstimated
		if record.ServerKind == kindOllama {
			input.V = m.request.EstimatedOnOllama()
		}
	}
	if !output.OK && m.endpoint.Generates {
		output.V, record.ChargeSource = facts.EstimatedOutput, SourceEstimated
	}
	record.ChargedTokens = new(input.V + output.V)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func optionalMs(d known.Duration) *float64 {
	if !d.OK {
		return nil
	}
	return new(milliseconds(d.V))
}
