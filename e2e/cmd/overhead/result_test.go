package main

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"
)

func TestChecksCompareMediansWithTheTargets(t *testing.T) {
	r := newResult([]string{nginx, bare, waitscope})
	for _, round := range [][2]float64{{100, 110}, {90, 400}, {500, 100}} {
		r.add(nginx, addedTTFT, round[0])
		r.add(waitscope, addedTTFT, round[1])
	}
	r.add(nginx, cpuPerToken, 20)
	r.add(waitscope, cpuPerToken, 30)
	r.add(bare, addedOnPrompt, -5)
	r.add(waitscope, addedOnPrompt, 900)
	r.add(waitscope, connections, 320)
	r.row(waitscope).Broken = 1
	want := []check{
		{"added TTFT, p50 (µs) ÷ nginx", 1.1, 1.5, true, []float64{1, 4}},
		{"CPU/token (µs) ÷ nginx", 1.5, 1.3, false, []float64{1.5, 1.5}},
		{"connections for 320 requests", 320, 16, false, []float64{320, 320}},
		{"broken streams", 1, 0, false, nil},
	}
	if got := r.checks(); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestAStreamThatLacksAnythingIsBroken(t *testing.T) {
	const done = "data: [DONE]\n\n"
	for reply, want := range map[string]int64{tokenEvent + tokenEvent + done: 0, tokenEvent + done: 1, tokenEvent + tokenEvent: 1} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte(reply)) }))
		g := newTarget("test", server.URL, nil, nil)
		g.stream(script{tokens: 2}, nil)
		server.Close()
		if got := g.broken.Load(); got != want {
			t.Errorf("%d broken, want %d, for %q", got, want, reply)
		}
	}
}
