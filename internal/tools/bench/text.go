package bench

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"waitscope/internal/human"
)

// WriteText writes the result as tables, and ends with its conclusions.
func (r *Result) WriteText(w io.Writer) error {
	out := bufio.NewWriter(w)
	writeFacts(out, r.knownFacts())
	for _, t := range r.tables() {
		fmt.Fprintf(out, "\n%s\n", t.Title)
		columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
		for _, row := range append([][]string{t.Head}, t.Rows...) {
			fmt.Fprintln(columns, strings.Join(row, "\t")+"\t")
		}
		columns.Flush()
		for _, note := range t.Notes {
			fmt.Fprintf(out, "  %s\n", note)
		}
	}
	if conclusions := slices.Concat(r.failureWarnings(), r.conclusions()); len(conclusions) > 0 {
		fmt.Fprintln(out)
		for _, conclusion := range conclusions {
			fmt.Fprintln(out, human.Plain(conclusion))
		}
	}
	return out.Flush()
}

func (r *Result) knownFacts() []fact {
	facts := append([]fact{{"base", r.Setup.Base}}, r.Setup.facts()...)
	if len(r.Levels) > 0 {
		facts = append(facts, fact{"rounds", fmt.Sprint(len(r.Levels[0].Rounds))})
	}
	return slices.DeleteFunc(facts, func(f fact) bool { return f.Value == unknown })
}

func writeFacts(w io.Writer, facts []fact) {
	const width = 80
	line := ""
	for _, f := range facts {
		text := f.Name + ": " + human.Plain(f.Value)
		if line != "" && len(line)+len(text) > width {
			fmt.Fprintln(w, strings.TrimSpace(line))
			line = ""
		}
		line += text + "   "
	}
	fmt.Fprintln(w, strings.TrimSpace(line))
}

func (r *Result) conclusions() []string {
	var said []string
	if r.Interrupted {
		said = append(said, "Interrupted: these figures cover only the requests that had finished.")
	}
	if r.Sweep != nil {
		said = append(said, r.Sweep.conclusion(r.Levels))
		if len(r.Levels[0].Rounds) == 1 {
			said = append(said, "That rests on one round: if the machine has other work, confirm it with --rounds 3.")
		}
	}
	if r.SLO != nil {
		said = append(said, r.SLO.conclusion(r.Levels))
	}
	if r.Comparison != nil {
		for _, difference := range r.Comparison.Differences {
			said = append(said, "Warning: the set-ups differ: "+difference+".")
		}
		said = append(said, r.Comparison.conclusion())
	}
	return said
}

func (s *Sweep) conclusion(levels []Level) string {
	best := showNumber(s.BestTokensPerSecond)
	var text string
	switch {
	case s.Knee != nil:
		text = fmt.Sprintf("Throughput stops growing at %s: %s tokens/s, against a best of %s.",
			s.Knee, showNumber(s.KneeTokensPerSecond), best)
	case levels[len(levels)-1].Failed > 0:
		return fmt.Sprintf("Throughput grows, to %s tokens/s, until requests begin to fail.", best)
	default:
		text = fmt.Sprintf("Throughput is still growing at the heaviest load (%s tokens/s): sweep further to find the knee.", best)
	}
	if slices.ContainsFunc(levels, hasFailures) {
		text += " Levels with failures are left out."
	}
	return text
}

func (s *SLO) conclusion(levels []Level) string {
	target := fmt.Sprintf("a p95 TTFT of %s with no failure", human.Duration(s.TTFTMs))
	if s.Most == nil {
		return "No level meets " + target + "."
	}
	text := fmt.Sprintf("The most that meets %s is %s", target, s.Most)
	most := slices.IndexFunc(levels, func(l Level) bool { return l.Load == *s.Most })
	if missed := slices.IndexFunc(levels[:most], func(l Level) bool { return !s.metBy(l) }); missed >= 0 {
		return fmt.Sprintf("%s, but the lighter level of %s missed it.", text, levels[missed].Load)
	}
	if most == len(levels)-1 {
		return text + ", the heaviest load tried."
	}
	return text + "."
}

func (c *Comparison) conclusion() string {
	count, hidden := map[Verdict]int{}, 0.0
	for _, change := range c.Changes {
		count[change.Verdict]++
		if change.Figure == replyFigure && change.Range != nil {
			hidden = max(hidden, change.Range[1])
		}
	}
	if c.Regression {
		return fmt.Sprintf("Regression: %s worse, beyond noise.", human.Count(count[Worse], "figure"))
	}
	text := "No regression shown."
	if count[Better] > 0 {
		text += fmt.Sprintf(" %s got better, beyond noise.", human.Count(count[Better], "figure"))
	}
	if count[Unclear] > 0 {
		text += fmt.Sprintf(" %s moved, but noise could explain it.", human.Count(count[Unclear], "figure"))
	}
	if count[NotComparable] > 0 {
		text += fmt.Sprintf(" %s cannot be compared, since fewer requests failed.", human.Count(count[NotComparable], "figure"))
	}
	if hidden > 2*c.Tolerance {
		text += fmt.Sprintf(" Replies could be up to %.0f%% slower; more --rounds in both runs would narrow that.", hidden)
	}
	return text
}
