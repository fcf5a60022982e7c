package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"waitscope/internal/explain/whatif"
	"waitscope/internal/human"
)

// maxKeyTables is the most set-ups that are also shown by key.
const maxKeyTables = 4

// WriteWhatIf writes the answer of a replay for a terminal.
func WriteWhatIf(w io.Writer, a *whatif.Answer) error {
	p := newPage(w, "  ")
	from := "the start of the history"
	if !a.From.IsZero() {
		from = Moment(a.From)
	}
	to := cmp.Or(a.To, time.Now())
	p.line("From %s to %s %s: %s", from, Moment(to), to.Local().Format("MST"), human.Count(a.Requests, "request"))
	for _, server := range a.Servers {
		p.paragraph("", describeServer(server))
	}
	if a.Requests > 0 {
		writeSetUps(p, a)
	}
	writeList(p, "Nothing is predicted", a.CannotPredict)
	if len(a.SetUps) > 0 && len(a.SetUps) <= maxKeyTables && len(a.Actual.Keys) > 1 {
		writeSetUpsByKey(p, a)
	}
	if a.SLO != nil {
		writeSLO(p, a.SLO)
	}
	for _, s := range a.SetUps {
		writeList(p, "Why "+s.Name+" is not trusted", s.Doubts)
	}
	writeList(p, "What a replay cannot know", a.Notes)
	return p.flush()
}

func describeServer(s whatif.Server) string {
	slots := "no known limit"
	if s.Slots > 0 {
		slots = human.Count(s.Slots, "slot") + only(s.SlotsInferred, " (inferred)")
	}
	text := fmt.Sprintf("%s%s: %s, gate %s", name(cmp.Or(s.Name, "server")), only(s.Model != "", ", "+name(s.Model)), slots, s.Gate)
	switch {
	case s.TokenMs == 0:
		return text
	case s.BusyTokenMs == s.TokenMs:
		return fmt.Sprintf("%s, %s a token", text, human.Duration(s.TokenMs))
	}
	return fmt.Sprintf("%s, %s a token alone and %s with %d running", text, human.Duration(s.TokenMs), human.Duration(s.BusyTokenMs), s.MostRunning)
}

var waitColumns = []string{"REQUESTS", "MEAN", "P50", "P95", "GAVE UP", "REFUSED"}

func waitsRow(p *page, label string, w *whatif.Waits, replayed bool, remarks ...string) {
	cell := func(ms *float64) string { return human.About(replayed && ms != nil, optional(ms, human.Duration)) }
	p.row(label, number(w.Requests), cell(w.MeanMs), cell(w.P50Ms), cell(w.P95Ms), number(w.GaveUp), number(w.Refused),
		strings.Join(remarks, ", "))
}

func writeSetUps(p *page, a *whatif.Answer) {
	p.heading("Wait from arrival to first token (~ marks a replay)")
	p.row(append([]string{""}, waitColumns...)...)
	waitsRow(p, "what happened", &a.Actual.Waits, false)
	if a.Error != nil {
		waitsRow(p, "replayed unchanged", &a.Replayed.Waits, true,
			fmt.Sprintf("error: mean %+.1f%%, p95 %+.1f%%", 100*a.Error.Mean, 100*a.Error.P95))
	}
	for _, s := range a.SetUps {
		waitsRow(p, s.Name, &s.Predicted.Waits, true, remarks(&s)...)
	}
}

func remarks(s *whatif.Prediction) (words []string) {
	if s.MeetsSLO != nil && *s.MeetsSLO {
		words = append(words, "meets the objective")
	}
	if s.Extrapolated {
		words = append(words, "extrapolated")
	}
	if !s.Trusted {
		words = append(words, "NOT TRUSTED")
	}
	return words
}

func writeSetUpsByKey(p *page, a *whatif.Answer) {
	p.heading("By key")
	p.row(append([]string{""}, waitColumns...)...)
	for i, key := range a.Actual.Keys {
		waitsRow(p, name(cmp.Or(key.Name, "(no key)")), &key.Waits, false)
		for _, s := range a.SetUps {
			waitsRow(p, "  "+s.Name, &s.Predicted.Keys[i].Waits, true)
		}
	}
}

func writeSLO(p *page, slo *whatif.SLO) {
	p.heading("Objective: 95%% of the requests start within %s", human.Duration(slo.TTFTMs))
	switch s := slo.Smallest; {
	case slo.Met:
		p.paragraph("", "Today's set-up met it.")
	case s == nil:
		p.paragraph("", "Today's set-up missed it, and so would the gate, 8 times the slots, or 16 times the servers. Try `--speed`.")
	default:
		p.paragraph("", fmt.Sprintf("Today's set-up missed it. The smallest change that meets it is %s, with a p95 of about %s.",
			s.Name, optional(s.Predicted.P95Ms, human.Duration)))
		if !s.Trusted {
			p.paragraph("", "That is not trusted. "+strings.Join(s.Doubts, " "))
		}
	}
	switch {
	case slo.MaxTraffic == 0:
		p.paragraph("", "It would miss it even with a twentieth of this traffic.")
	case slo.MaxTraffic == 1 && !slo.MaxTrafficAtLeast:
		p.paragraph("", "It has no room for more traffic.")
	default:
		p.paragraph("", fmt.Sprintf("Today's set-up meets it with %s %g times this traffic.",
			cmp.Or(only(slo.MaxTrafficAtLeast, "at least"), "up to about"), slo.MaxTraffic))
	}
	if len(slo.MaxTrafficDoubts) > 0 {
		p.paragraph("", "That is not trusted. "+strings.Join(slo.MaxTrafficDoubts, " "))
	}
}

func writeList(p *page, title string, items []string) {
	if len(items) > 0 {
		p.heading("%s", title)
	}
	for _, item := range items {
		p.paragraph("- ", item)
	}
}
