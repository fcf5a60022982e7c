package report

import (
	"fmt"
	"slices"

	"waitscope/internal/human"
)

// The kinds of Finding.
const (
	KindBehindOneKey = "behind_one_key"
	KindQueueing     = "queueing"
	KindBypass       = "bypass"
	KindStarvation   = "starvation"
	KindCrowding     = "crowding"
	KindStillWaiting = "still_waiting"
	KindAbandoned    = "abandoned"
	KindErrors       = "errors"
	KindRefusals     = "refusals"
	KindRetractions  = "retractions"
	KindReloads      = "reloads"
	KindCacheMisses  = "cache_misses"
	KindLongPrompts  = "long_prompts"
	KindSlowReader   = "slow_reader"
	KindUnseen       = "unseen_by_scrapes"
)

type figures = map[string]float64

// findings asks each rule in order of importance. A rule returns nil if it has nothing to say.
func (b *builder) findings() []Finding {
	findings := []Finding{}
	for _, rule := range []func() *Finding{
		b.queueing, b.starvation, b.crowding, b.stillWaiting, b.gaveUp, b.failures, b.refusals,
		b.retractions, b.reloads, b.cacheMisses, b.longPrompts, b.slowReaders, b.unseen,
	} {
		if finding := rule(); finding != nil {
			for name, figure := range finding.Figures {
				finding.Figures[name] = rounded(figure)
			}
			findings = append(findings, *finding)
		}
	}
	return findings
}

func (b *builder) notes() []string {
	notes := []string{}
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	note(b.Requests == 0, "There were no inference requests in this range.")
	note(b.Requests > 0 && b.TooLittleData, "Too little data: %s, and findings about most requests need %d.",
		human.Count(b.Requests, "request"), minRequests)
	note(b.Queue.Unknown > 0, "For %d of %d requests the server gave no queue time and none could be estimated, "+
		"so their queueing cannot be told from the work on their prompts, and is in no episode.", b.Queue.Unknown, b.Requests)
	note(b.estimated > 0, "For %d of %s the queue time is an estimate, from replaying arrivals through the server's slots.",
		b.estimated, human.Count(b.Requests, "request"))
	note(b.Queue.Count > 0 && b.Queue.Unseen == nil,
		"No gauge of waiting requests was scraped, so whether a scrape would have seen an episode cannot be told.")
	note(b.ok > 0 && b.TTFT == nil, "No reply was streamed, so there is no TTFT.")
	note(len(b.Instances) > 1, "%d proxies share this history. Each has its own episodes; the other figures are for all.", len(b.Instances))
	note(b.losses.Dropped > 0, "The history could not be written for a time, and lacks %s.", human.Count(b.losses.Dropped, "request"))
	note(b.losses.Skipped > 0, "%d more refusals came too fast to be stored, and are not counted here.", b.losses.Skipped)
	note(slices.Contains([]bool{b.keys.overflowed, b.users.overflowed, b.models.overflowed}, true),
		"There were over %d names of one kind, so some of a name's use may be in the row of the rest.", maxNames)
	return notes
}

func keyName(key string) string {
	if key == "" {
		return "clients without a key"
	}
	return "key " + quoted(key)
}

// quoted escapes nothing: a page shows the name as text, and a terminal gets it through human.Plain.
func quoted(name string) string { return `"` + name + `"` }
