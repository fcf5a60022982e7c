package proxy

import (
	"cmp"
	"time"

	"waitscope/internal/measure/known"
	"waitscope/internal/measure/prefix"
	"waitscope/internal/measure/wait"
)

// requestFacts is what a backend needs of a request's body.
type requestFacts struct {
	model    string
	streamed bool
	size     int64
	tasks    int

	previousResponse string
	inSession        bool
}

// replyFacts is what a backend needs of a reply.
type replyFacts struct {
	model            string
	load             known.Duration // as stated
	workBegan        time.Time      // zero if that is not known
	headersMarkStart known.Value[bool]
	deserted         bool // it was ended from our side, so the server may still have it
}

// asked returns what the request's body has said so far.
func (m *meter) asked() (facts requestFacts) {
	m.update(func() {
		if m.request != nil {
			facts = requestFacts{
				model: cmp.Or(m.identity.model, m.request.Model), streamed: m.request.Stream.V,
				size: m.request.Size(), tasks: m.request.Tasks(),
				previousResponse: m.request.PreviousResponse, inSession: m.request.InSession,
			}
		}
	})
	return facts
}

func (m *meter) prompt(model string) (prompt prefix.Prompt) {
	m.update(func() { prompt = m.request.Prompt(model) })
	return prompt
}

// replied returns what the reply has said so far.
func (m *meter) replied() replyFacts {
	m.mu.Lock()
	defer m.mu.Unlock()
	stated := m.facts()
	work, firstToken, sent := stated.Work, m.seen.FirstToken, m.seen.Sent.V
	facts := replyFacts{model: stated.Model, load: work.Load}
	switch {
	case firstToken.OK:
		facts.workBegan = m.arrived.Add(firstToken.V - work.Prefill.V)
	case work.Prefill.OK && work.Decode.OK:
		facts.workBegan = m.arrived.Add(m.lastRead - work.Prefill.V - work.Decode.V)
	}
	if firstToken.OK && work.Prefill.OK {
		queue := m.firstEvent.V - sent - work.Prefill.V
		facts.headersMarkStart = wait.HeadersMarkStart(m.seen.Headers.V-sent, m.firstEvent.V-sent, queue, work.Prefill.V)
	}
	return facts
}
