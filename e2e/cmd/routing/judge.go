package main

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
)

const (
	llamaFleet   = "llama-server"
	equalFleet   = "equal"
	unequalFleet = "3:1"
)

// verdict compares a peer's wait with waitscope's: a ratio above 1 is in waitscope's favour.
type verdict struct {
	claim        string
	ratio, least float64
}

func (v verdict) met() bool { return v.ratio >= v.least }

// judge takes an outcome whose first balancer is waitscope.
func judge(out outcome, all []balancer) (verdicts []verdict) {
	ours, best := out.figures[0], figures{mean: math.Inf(1), p95: math.Inf(1)}
	for i, peer := range out.figures[1:] {
		best.mean, best.p95 = min(best.mean, peer.mean), min(best.p95, peer.p95)
		if all[i+1].name != leastconnName || out.workload != agentsName {
			continue
		}
		least := 2.5
		if out.fleet == llamaFleet {
			least = 1 // the real servers confirm only the order
		}
		verdicts = append(verdicts,
			verdict{"leastconn's mean", peer.mean / ours.mean, least}, verdict{"leastconn's p95", peer.p95 / ours.p95, least})
	}
	const within = 1 / 1.1
	leastP95 := within
	if strings.HasPrefix(out.workload, mooncakeName) && out.fleet == unequalFleet {
		leastP95 = 1.3
	}
	return append(verdicts,
		verdict{"the best peer's mean", best.mean / ours.mean, within}, verdict{"the best peer's p95", best.p95 / ours.p95, leastP95})
}

// report prints the figures and the verdicts, and returns how many targets were missed.
func report(w io.Writer, outcomes []outcome, all []balancer) (missed int) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "Seconds to the first token: mean / p95 (share of the tokens that were cached)\n\nworkload\tservers")
	for _, b := range all {
		fmt.Fprint(table, "\t", b.name)
	}
	for _, out := range outcomes {
		fmt.Fprintf(table, "\n%s\t%s", out.workload, out.fleet)
		for _, f := range out.figures {
			fmt.Fprint(table, "\t", f)
		}
	}
	fmt.Fprint(table, "\n\nworkload\tservers\tfigure\ttimes waitscope's\ttarget\t\n")
	for _, out := range outcomes {
		for _, v := range judge(out, all) {
			word := "met"
			if !v.met() {
				word = "MISSED"
				missed++
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%.2f\t%.2f\t%s\n", out.workload, out.fleet, v.claim, v.ratio, v.least, word)
		}
	}
	table.Flush()
	return missed
}
