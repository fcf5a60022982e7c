package batching

import (
	"math"
	"testing"
)

// SGLang goes on with a request whose client has left, so its prefill may be taken for that of an
// unstreamed one. The requests after those must not pay for the mistake.
func TestAMistakenPrefillIsNotPassedOn(t *testing.T) {
	served := []struct {
		Request
		start, firstToken, end float64
	}{
		{Request{ID: "left", Sent: 1, End: 1.2, Streamed: true}, 2, 2.2, 2.3},
		{Request{ID: "unstreamed", Sent: 1.05, End: 9, Completed: true}, 7, 7.3, 9},
		{Request{ID: "stream", Sent: 1.1, FirstToken: 10.1, End: 11, Streamed: true, Completed: true}, 10, 10.1, 11},
	}
	e := New(SGLang)
	add := func(total *Total, happened bool, seconds float64) {
		if happened {
			*total = Total{total.Count + 1, total.Seconds + seconds}
		}
	}
	for now := 0.525; now < 14; now += 0.05 {
		reading := Reading{Asked: now, Answered: now + 0.002}
		for _, s := range served {
			add(&reading.Queue, now > s.start, s.start-s.Sent)
			add(&reading.Prefill, now > s.firstToken, s.firstToken-s.start)
			add(&reading.E2E, now > s.end && s.Completed, s.end-s.Sent)
			if now < s.FirstToken {
				s.FirstToken = 0
			}
			if now < s.End {
				s.End, s.Completed = 0, false
			}
			if now > s.Sent {
				e.Update(s.Request)
			}
		}
		e.Observe(reading)
		e.Advance(now)
	}
	for _, s := range served[1:] {
		if got, status := e.Estimate(s.ID); status != Known || math.Abs(got.Queue-(s.start-s.Sent)) > min(got.Error, 0.05) {
			t.Errorf("%s: got %+v, status %d; want a queue of %g", s.ID, got, status, s.start-s.Sent)
		}
	}
}
