package main

import "testing"

func TestEverySetUpGivesItsFigures(t *testing.T) {
	o := options{proxies: []string{waitscope}, measures: []string{"overlap", "tls", "two"}, rounds: 1, requests: 25}
	r := newResult(o.proxies)
	for _, s := range setups {
		newBenchmark(t, o, s, r).run()
	}
	ours := r.row(waitscope)
	for _, f := range []figure{addedOverlapping, addedWithTLS, cpuWithTLS, addedWithTwo, connections} {
		if len(ours.Rounds[f.key]) != 1 {
			t.Fatalf("%s: got %v, want one round", f.title, ours.Rounds[f.key])
		}
	}
	if used := ours.Rounds[connections.key][0]; used > connections.limit || ours.Broken > 0 {
		t.Errorf("%v connections for 8 clients, and %d broken streams", used, ours.Broken)
	}
}
