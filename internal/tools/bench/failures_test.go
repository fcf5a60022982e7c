package bench

import (
	"strings"
	"testing"
)

// timingOut is a level at which the quick requests end well, and the rest time out in the queue after 2 s.
func timingOut(clients, quick, timedOut int) Level {
	r := &round{start: epoch}
	for range quick {
		r.requests = append(r.requests, queued(0, 0))
	}
	for range timedOut {
		late := queued(0, 2000)
		late.failure, late.E2EMs, late.TTFTMs, late.PrefillMs, late.DecodeMs = "timeout", 2000, nil, nil, nil
		r.requests = append(r.requests, late)
	}
	return summarise(Load{Clients: clients}, []*round{r, r, r})
}

func TestFailuresStandBesideTheTimesThatLeaveThemOut(t *testing.T) {
	result := &Result{Levels: []Level{timingOut(1, 1, 0), timingOut(2, 2, 0), timingOut(32, 3, 29), timingOut(64, 0, 64)}}
	result.Sweep = sweepOf(result.Levels)
	var text, page strings.Builder
	if result.WriteText(&text) != nil || result.WriteHTML(&page) != nil {
		t.Fatal("not written")
	}
	headline, _, _ := strings.Cut(page.String(), "<dl")
	for _, want := range []string{
		"At 32 clients, 87 of 96 failed (timeout), typically after 2.00 s. Its times cover only the other 9.",
		"At 64 clients, 192 of 192 failed (timeout)",
		"until requests begin to fail",
	} {
		if !strings.Contains(text.String(), want) || !strings.Contains(headline, want) {
			t.Errorf("%q is not in both the headline and the text:\n%s", want, &text)
		}
	}
	for _, p := range result.plots() {
		if len(p.Alarms) != 2 || p.Alarms[0].Text != "87 of 96 failed" {
			t.Errorf("%s has %v", p.Title, p.Alarms)
		}
		for _, line := range p.Lines {
			if len(strings.Fields(line.Points)) > 4 {
				t.Errorf("%s joins a level with failures to its line: %v", p.Title, line)
			}
		}
	}
	if waits := result.Levels[2].Waits; waits.Count != 87 || waits.Peak != 29 || waits.LongestMs != 2000 {
		t.Errorf("the waits of those that timed out: %+v", waits)
	}
}

func TestALevelWithFailuresIsNeverTheKnee(t *testing.T) {
	levels := []Level{timingOut(1, 1, 0), timingOut(2, 40, 1), timingOut(4, 4, 0), timingOut(8, 4, 0)}
	if said := sweepOf(levels).conclusion(levels); !strings.Contains(said, "at 4 clients") || !strings.Contains(said, "left out") {
		t.Error(said)
	}
}

func TestSurvivorsAreNotComparedWithEverybody(t *testing.T) {
	slow := &round{start: epoch, requests: []request{queued(0, 0), queued(0, 3000), queued(0, 3000), queued(0, 3000)}}
	patient := &Result{Levels: []Level{summarise(Load{Clients: 4}, []*round{slow, slow, slow})}}
	failing := &Result{Levels: []Level{timingOut(4, 1, 3)}}
	for _, c := range []struct {
		before, after *Result
		want          Verdict
	}{{patient, failing, Worse}, {failing, patient, Better}} {
		verdicts := map[string]Verdict{}
		comparison := Compare(c.before, c.after, 10)
		for _, change := range comparison.Changes {
			verdicts[change.Figure] = change.Verdict
		}
		if verdicts[replyFigure] != NotComparable || verdicts[failedFigure] != c.want || comparison.Regression != (c.want == Worse) {
			t.Errorf("want %s: %v", c.want, verdicts)
		}
	}
}
