// Package serverstate carries what the scraper saw to the proxy, so that neither imports the other.
package serverstate

import (
	"waitscope/proxy"
	"waitscope/scrape"
)

// Of returns the part of a Snapshot that the proxy measures with.
func Of(snapshot *scrape.Snapshot) proxy.ServerState {
	state := proxy.ServerState{
		Time: snapshot.ProbedAt, Slots: orZero(snapshot.Slots), Asleep: snapshot.Asleep, StatesUsage: snapshot.Kind == scrape.KindLlamaCpp,
		Running: snapshot.Figures.Running, Waiting: snapshot.Figures.Waiting, SampledAt: snapshot.ScrapedAt,
	}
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

func orZero(count *int) int {
	if count == nil {
		return 0
	}
	return *count
}
