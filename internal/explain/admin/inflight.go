package admin

import (
	"cmp"
	"slices"

	"waitscope/internal/server/status"
	"waitscope/proxy"
)

const maxListedKeys = 4

// counts are the figures of the page's top row. Running and Waiting have one source and one moment,
// so that they agree: a scrape beside our own count could say that three wait while none runs.
type counts struct {
	Source  status.Source `json:"source"`
	Running float64       `json:"running"`
	Waiting float64       `json:"waiting"` // in the server; the gate is apart
	Unclear int           `json:"unclear"` // running or waiting: which cannot be told
}

// countsOf returns nil where nothing is known.
func countsOf(summary *status.Summary, load proxy.Load, inFlight []proxy.Record) *counts {
	own, uploading := counts{Source: status.SourceProxy}, 0
	for i := range inFlight {
		switch inFlight[i].Phase {
		case proxy.PhaseUpload:
			uploading++
		case proxy.PhaseGate:
		case proxy.PhaseLoad, proxy.PhaseQueue:
			own.Waiting++
		case proxy.PhasePrefill, proxy.PhaseDecode, proxy.PhasePrefillAndDecode:
			own.Running++
		default:
			own.Unclear++
		}
	}
	forwarded := load.InFlight.Now - uploading
	if load.Gate != nil {
		forwarded -= load.Gate.Now
	}
	answers := summary.State != nil && *summary.State != status.StateDown
	switch {
	case !answers && forwarded <= 0:
		return nil
	case load.Server != nil: // with fixed slots the numbers are known, even if not who is which
		running := max(forwarded-load.Server.Now, min(load.Server.Now, 1))
		return &counts{Source: status.SourceProxy, Running: float64(running), Waiting: float64(load.Server.Now)}
	case isScraped(summary.RunningSource) && isScraped(summary.WaitingSource) && (*summary.Running > 0 || forwarded <= 0):
		return &counts{Source: status.SourceServer, Running: *summary.Running, Waiting: *summary.Waiting}
	}
	return &own
}

func isScraped(source *status.Source) bool { return source != nil && *source == status.SourceServer }

// keyCount is how many requests one key has in flight.
type keyCount struct {
	Key      string `json:"key"`
	Requests int    `json:"requests"`
}

func keyOf(record *proxy.Record) string  { return record.Key }
func userOf(record *proxy.Record) string { return record.User }

// busiestKeys returns the keys with the most requests in flight, most first.
func busiestKeys(inFlight []proxy.Record) []keyCount {
	keys := []keyCount{}
	for _, group := range groupBy(inFlight, keyOf) {
		keys = append(keys, keyCount{Key: group[0].Key, Requests: len(group)})
	}
	slices.SortStableFunc(keys, func(a, b keyCount) int { return cmp.Compare(b.Requests, a.Requests) })
	return keys[:min(len(keys), maxListedKeys)]
}

// inTurns lists one request of each key before any key's second, and within a key does the same for
// its users. A flood then cannot push those who wait behind it out of sight.
func inTurns(oldestFirst []proxy.Record) []proxy.Record {
	byKey := groupBy(oldestFirst, keyOf)
	for i, group := range byKey {
		byKey[i] = interleave(groupBy(group, userOf))
	}
	return interleave(byKey)
}

// groupBy keeps the order of the records, within the groups and between them.
func groupBy(records []proxy.Record, name func(*proxy.Record) string) (groups [][]proxy.Record) {
	index := map[string]int{}
	for i := range records {
		at, seen := index[name(&records[i])]
		if !seen {
			at = len(groups)
			index[name(&records[i])] = at
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], records[i])
	}
	return groups
}

// interleave takes one record from each group in turn, and starts with the smallest group.
func interleave(groups [][]proxy.Record) []proxy.Record {
	slices.SortStableFunc(groups, func(a, b []proxy.Record) int { return cmp.Compare(len(a), len(b)) })
	records := []proxy.Record{}
	for turn := 0; len(groups) > 0; turn++ {
		for _, group := range groups {
			records = append(records, group[turn])
		}
		groups = slices.DeleteFunc(groups, func(group []proxy.Record) bool { return len(group) == turn+1 })
	}
	return records
}
