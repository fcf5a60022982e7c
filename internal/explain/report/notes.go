package report

import (
	"fmt"

	"waitscope/internal/human"
)

// notes says what cannot be told, with the flag that would tell it, and what the history lacks.
func (b *builder) notes() []string {
	notes := []string{}
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	server, requests := b.evidence.remedies(), human.Count(b.Requests, "request")
	note(b.Requests == 0, "There were no inference requests in this range.")
	notes = append(notes, b.gaps.Lacks()...)
	note(b.Requests > 0 && b.TooLittleData, "Too little data: %s, and findings about most requests need %d.",
		requests, minRequests)
	note(b.untimed() > 0, "For %d of %s the server gave no queue time and none could be estimated, so their queueing "+
		"cannot be told from the work on their prompts, and is in no episode. To have it, %s.",
		b.untimed(), requests, server.queueTime)
	note(b.queues.inferred > 0, "For %d of %s there is no queue time, but an earlier request was in the queue "+
		"throughout, so they count as queued too.", b.queues.inferred, requests)
	note(b.estimated > 0, "For %d of %s the queue time is an estimate, from the order of the requests and from "+
		"the server's slots or its totals.%s", b.estimated, requests, b.estimateErrorWords())
	note(b.Queue.Count > 0 && b.Queue.Unseen == nil,
		"No gauge of waiting requests was scraped, so whether a scrape would have seen an episode cannot be told.%s",
		only(server.gauges != "", " To have it, "+server.gauges+"."))
	note(b.uncounted > 0, "For %d of %s the server gave no token counts. To ask for them in streams, %s.",
		b.uncounted, requests, askForUsage)
	note(b.evidence.prompts.cacheUnknown.count > 0 && server.cachedTokens != "",
		"For %s the server did not say how much was cached. To have it, %s.",
		human.Count(b.evidence.prompts.cacheUnknown.count, "long prompt"), server.cachedTokens)
	note(b.ok > 0 && b.TTFT == nil, "No reply was streamed, so there is no TTFT.")
	note(len(b.Instances) > 1, "%d proxies share this history. Each has its own episodes; the other figures "+
		"are for all, and `--instance NAME` gives one's.", len(b.Instances))
	note(countNamed(b.Upstreams) > 1, "%d servers took these requests. `--upstream NAME` gives one's figures, "+
		"and advice for its kind.", countNamed(b.Upstreams))
	note(len(b.scope.Upstreams) > 0, "Requests that ended before they were given to a server are left out.")
	note(b.keys.overflowed || b.users.overflowed || b.models.overflowed,
		"There were over %d names of one kind, so some of a name's use may be in the row of the rest.", maxNames)
	return notes
}

func (b *builder) estimateErrorWords() string {
	if b.queueError.count == 0 {
		return ""
	}
	return fmt.Sprintf(" Where the error is known, it is up to %s on average.",
		human.Duration(b.queueError.ms/float64(b.queueError.count)))
}

// untimed counts the requests that may have queued, and are in no episode.
func (b *builder) untimed() int { return b.Queue.Unknown - b.queues.inferred }

// leftOut ends a finding whose figures come from the episodes with what those lack.
func (b *builder) leftOut() string {
	return only(b.untimed() > 0, fmt.Sprintf(" These figures leave out the waits of %s without a queue time.",
		human.Count(b.untimed(), "request"))) +
		only(b.evidence.outside.count > 0, " Slots held by traffic from outside the proxy are not counted.")
}
