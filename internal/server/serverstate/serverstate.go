// Package serverstate carries what the scraper saw to the proxy, so that neither imports the other.
package serverstate

import (
	"strconv"
	"strings"

	"waitscope/proxy"
	"waitscope/scrape"
)

// firstBuildWithHeadersAtStart is the llama.cpp build from which a stream's headers leave when its slot starts.
const firstBuildWithHeadersAtStart = 9425

// Of returns the part of a Snapshot that the proxy measures with.
func Of(snapshot *scrape.Snapshot) proxy.ServerState {
	state := proxy.ServerState{
		Time: snapshot.ProbedAt, Slots: orZero(snapshot.Slots), Asleep: snapshot.Asleep, StatesUsage: snapshot.Kind == scrape.KindLlamaCpp,
		Running: snapshot.Figures.Running, Waiting: snapshot.Figures.Waiting, SampledAt: snapshot.ScrapedAt,
	}
	if snapshot.Kind != scrape.KindAuto {
		state.Kind = string(snapshot.Kind)
	}
	state.Loading, state.Up, state.Restarts = snapshot.Loading, snapshot.Up, snapshot.Restarts
	state.HeadersAtStart = snapshot.Kind == scrape.KindLlamaCpp && buildNumber(snapshot.Build) >= firstBuildWithHeadersAtStart
	if snapshot.Models != nil {
		state.Loaded = map[string]int{}
	}
	for _, model := range snapshot.Models {
		if model.Loaded {
			state.Loaded[model.Name] = orZero(model.Slots)
		}
	}
	return state
}

// buildNumber reads llama.cpp's "b9425-0821c5fcf", and gives 0 for anything else.
func buildNumber(build string) int {
	digits, _, _ := strings.Cut(strings.TrimPrefix(build, "b"), "-")
	number, _ := strconv.Atoi(digits)
	return number
}

func orZero(count *int) int {
	if count == nil {
		return 0
	}
	return *count
}
