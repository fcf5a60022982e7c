// Package bench sends a repeatable workload to a model server through the proxy's own measuring
// code, and summarises, stores and compares the results.
package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"waitscope/internal/human"
)

const (
	defaultCount   = 8
	maxClients     = 4096
	maxLevels      = 32
	maxRounds      = 100
	maxRequests    = 200_000
	maxPromptWords = 1_000_000
	maxOutput      = 1_000_000
	minRate        = 0.001
	maxRate        = 10_000
)

// Workload is what a run sends.
type Workload struct {
	Clients []int     // each sends its next request when the last ends; with Rates, a cap on those open
	Rates   []float64 // Poisson arrivals a second, whatever the server does
	Count   int       // requests in each round of each level; zero chooses
	Rounds  int
	Warmup  int // requests sent first, and not measured

	MaxTokens   int
	PromptWords int
	Prompts     []Prompt // used in place of generated ones
	PrefixCache bool     // let prompts repeat from their first token
	Seed        uint64
	Timeout     time.Duration // for each request
}

// Load is how hard one level of a run presses.
type Load struct {
	Clients int     `json:"clients,omitempty"` // with Rate, the cap on open requests, if there is one
	Rate    float64 `json:"rate,omitempty"`
}

func (l Load) String() string {
	if l.Rate > 0 {
		return strconv.FormatFloat(l.Rate, 'f', -1, 64) + " req/s"
	}
	return human.Count(l.Clients, "client")
}

// Check says what is wrong with the workload, in the words of the command's flags.
func (w *Workload) Check() error {
	problems := []error{
		within("--count", w.Count, 0, maxRequests),
		within("--rounds", w.Rounds, 1, maxRounds),
		within("--warmup", w.Warmup, 0, maxRequests),
		within("--max-tokens", w.MaxTokens, 1, maxOutput),
		within("--prompt-words", w.PromptWords, 1, maxPromptWords),
		within("--timeout", w.Timeout, time.Millisecond, 24*time.Hour),
	}
	for _, clients := range w.Clients {
		problems = append(problems, within("--clients", clients, 1, maxClients))
	}
	for _, rate := range w.Rates {
		problems = append(problems, within("--rate", rate, minRate, maxRate))
	}
	switch err := cmp.Or(problems...); {
	case err != nil:
		return err
	case len(w.Rates) > 0 && len(w.Clients) > 1:
		return errors.New("with --rate, --clients is one number: the most requests open at once")
	case len(w.loads()) > maxLevels:
		return fmt.Errorf("a sweep has at most %d levels", maxLevels)
	case w.total() > maxRequests:
		return fmt.Errorf("that is %d requests, and a run has at most %d; lower --count or --rounds", w.total(), maxRequests)
	}
	return nil
}

func within[T cmp.Ordered](flag string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("%s is %v, and must be from %v to %v", flag, value, least, most)
}

// loads lists the levels, lightest first.
func (w *Workload) loads() []Load {
	var loads []Load
	for _, rate := range slices.Compact(slices.Sorted(slices.Values(w.Rates))) {
		load := Load{Rate: rate}
		if len(w.Clients) > 0 {
			load.Clients = w.Clients[0]
		}
		loads = append(loads, load)
	}
	if len(loads) > 0 {
		return loads
	}
	for _, clients := range slices.Compact(slices.Sorted(slices.Values(w.Clients))) {
		loads = append(loads, Load{Clients: clients})
	}
	if len(loads) == 0 {
		return []Load{{Clients: 1}}
	}
	return loads
}

// count gives every client something to send, or the level would not be the load that it names.
func (w *Workload) count(load Load) int {
	switch {
	case load.Rate > 0:
		return cmp.Or(w.Count, defaultCount)
	case w.Count == 0:
		return max(defaultCount, 2*load.Clients)
	default:
		return max(w.Count, load.Clients)
	}
}

func (w *Workload) total() int {
	total := w.Warmup
	for _, load := range w.loads() {
		total += w.Rounds * w.count(load)
	}
	return total
}
