package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// result is one cell of the table.
type result struct {
	measure, scenario, target string
	server                    string
	text                      string
	met                       bool
}

func (r result) missed() bool { return !r.met }

// printTable gives each server a column, and keeps the rows of one measure together.
func printTable(w io.Writer, results []result) {
	var columns, measures []string
	var rows []result
	cells := map[result]string{}
	for _, r := range results {
		row := result{measure: r.measure, scenario: r.scenario, target: r.target}
		columns, measures, rows = addOnce(columns, r.server), addOnce(measures, r.measure), addOnce(rows, row)
		row.server = r.server
		cells[row] = r.text
		if r.missed() {
			cells[row] += " MISSED"
		}
	}
	slices.SortStableFunc(rows, func(a, b result) int {
		return slices.Index(measures, a.measure) - slices.Index(measures, b.measure)
	})
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n\tscenario\ttarget\t%s\n", strings.Join(columns, "\t"))
	for _, row := range rows {
		fmt.Fprintf(table, "%s\t%s\t%s", row.measure, row.scenario, row.target)
		for _, row.server = range columns {
			fmt.Fprintf(table, "\t%s", cmp.Or(cells[row], "-"))
		}
		fmt.Fprintln(table)
	}
	table.Flush()
}

func addOnce[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
