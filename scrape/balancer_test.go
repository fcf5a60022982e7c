package scrape

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestServersBehindABalancerAreNoRestarts(t *testing.T) {
	for _, servers := range []int64{2, 3, 7} {
		for _, marked := range []bool{true, false} {
			var pages atomic.Int64
			balancer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/metrics" {
					io.WriteString(w, llamaProps(false).body)
					return
				}
				page := pages.Add(1)
				if marked {
					w.Header().Set("Process-Start-Time-Unix", strconv.FormatInt(page%servers, 10))
				}
				io.WriteString(w, llamaPage(1, 0, int(page%servers*1000+page), "").body)
			}))
			s, err := New(Options{Upstream: address(balancer.URL), Kind: KindLlamaCpp})
			if err != nil {
				t.Fatal(err)
			}
			var last *Snapshot
			for range 20 {
				last = poll(t, s)
			}
			wantProblem(t, last, "several servers behind one address", "--upstreams")
			wantFigures(t, last.Figures, "")
			if last.Restarts != 0 || !isTrue(last.Up) || last.Slots != nil {
				t.Errorf("%d servers, marked %t: %d restarts, up %v, slots %v", servers, marked, last.Restarts, last.Up, last.Slots)
			}
			s.Close()
			balancer.Close()
		}
	}
}

func TestABalancerThatLingersIsFoundAndLaterForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newMock(t, llamaRoutes())
		s := server.scraper(t, Options{})
		for i := range 30 {
			server.serve(llamaRoutes().with("/metrics", llamaPage(0, 0, 5, fmt.Sprint(i%2))))
			time.Sleep(5 * time.Second)
			poll(t, s)
		}
		wantProblem(t, s.Latest(), "several servers")
		time.Sleep(balancedFor)
		if last := poll(t, s); last.Problem != nil || last.Restarts != changesInAMinute-1 {
			t.Errorf("once it has settled: %v, and %d restarts", last.Problem, last.Restarts)
		}
	})
}
