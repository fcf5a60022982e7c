// Command fairness measures the gate on a real two-slot llama-server. One key keeps 32 requests
// outstanding while another asks one at a time. It fails unless the gate makes the second key's p95
// TTFT at least 8 times lower and keeps 95% of the tokens a second.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"waitscope/e2e/internal/capacity"
	"waitscope/e2e/internal/rig"
)

const (
	leastSpeedUp    = 8
	leastThroughput = 0.95
)

// side is one of the two set-ups, with what its windows have measured.
type side struct {
	name       string
	url        string
	floodKey   string
	singlesKey string

	ttfts []time.Duration
	rates []float64 // tokens a second, by round
}

func main() {
	rounds := flag.Int("rounds", 16, "rounds of one window each way, 1 to 50")
	window := flag.Duration("window", 5*time.Second, "how long the second key starts requests in a window, 1s to 1m")
	spread := flag.Int("spread", 32, "replies are 64 `tokens` long, give or take this many, 0 to 63")
	capacity.ParseFlags(func() bool {
		return *rounds >= 1 && *rounds <= 50 && *window >= time.Second && *window <= time.Minute && *spread >= 0 && *spread < meanTokens
	})
	rig.Main(func(t rig.T) {
		server := capacity.StartServer(t, capacity.Layers)
		without, with := newSide(t, "no gate", server), newSide(t, "gate", server, "--max-concurrent", "auto")
		order := []*side{without, with}
		for round := range *rounds {
			for _, s := range order {
				rig.Must(t, s.measure(*window, *spread))
				awaitIdle(t, server)
				t.Logf("round %d, %s: %.0f tokens/s", round+1, s.name, s.rates[round])
			}
			slices.Reverse(order) // so that drift falls on both alike
		}
		judge(t, without, with)
	})
}

func newSide(t rig.T, name string, server *rig.Server, args ...string) *side {
	proxy := rig.StartProxy(t, rig.ProxyOptions{Server: server, Args: args})
	proxy.AwaitServer()
	return &side{name: name, url: proxy.URL, floodKey: proxy.NewKey("flood"), singlesKey: proxy.NewKey("singles")}
}

// awaitIdle waits until the server has dropped the requests that a window cut off.
func awaitIdle(t rig.T, server *rig.Server) {
	rig.Eventually(t, "the server to be idle", func() bool {
		page := rig.Get(t, server.URL+"/metrics", server.Key).Body
		return hasLine(page, "llamacpp:requests_processing 0") && hasLine(page, "llamacpp:requests_deferred 0")
	})
}

func (s *side) ttft(percent int) time.Duration {
	slices.Sort(s.ttfts)
	return s.ttfts[(len(s.ttfts)*percent+99)/100-1]
}

func (s *side) rate() float64 {
	total := 0.0
	for _, rate := range s.rates {
		total += rate
	}
	return total / float64(len(s.rates))
}

func judge(t rig.T, without, with *side) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tsecond key's requests\tTTFT p50\tTTFT p95\ttotal tokens/s\tby round")
	for _, s := range []*side{without, with} {
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%.1f\t%.0f to %.0f\n", s.name, len(s.ttfts),
			s.ttft(50).Round(time.Millisecond), s.ttft(95).Round(time.Millisecond), s.rate(), slices.Min(s.rates), slices.Max(s.rates))
	}
	table.Flush()
	speedUp, kept := float64(without.ttft(95))/float64(with.ttft(95)), with.rate()/without.rate()
	fmt.Printf("\np95 TTFT is %.1f times lower (target %d), at %.1f%% of the tokens a second (target %.0f%%)\n",
		speedUp, leastSpeedUp, 100*kept, 100*leastThroughput)
	if speedUp < leastSpeedUp || kept < leastThroughput {
		t.Errorf("missed a target")
	}
}
